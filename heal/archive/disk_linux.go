package archive

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/pgkeel/pgkeel/heal/volume"
)

func startWriting(file *os.File, offset, size int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, size, unix.SYNC_FILE_RANGE_WRITE) // makeDurable reports what fails
}

func makeDurable(dir string) error { return volume.Sync(dir) }
