package volume

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Disk is a mounted volume, with a small file on it to try writes on.
type Disk struct {
	probe *os.File
}

// OpenDisk opens the volume that is mounted at that directory.
func OpenDisk(dir string) (*Disk, error) {
	probe, err := os.OpenFile(filepath.Join(dir, "probe"), os.O_WRONLY|os.O_CREATE, 0o600)
	return &Disk{probe: probe}, err
}

// Probe makes one durable write, as a commit does, and says how long it took. On a frozen disk it does not return.
func (d *Disk) Probe() (time.Duration, error) {
	began := time.Now()
	err := overwrite(d.probe, binary.BigEndian.AppendUint64(nil, uint64(began.UnixNano())), 0)
	return time.Since(began), err
}

// Space is the size of the file system and what is left of it, in bytes.
func (d *Disk) Space() (size, free int64, err error) {
	var stat unix.Statfs_t
	err = unix.Fstatfs(int(d.probe.Fd()), &stat)
	return int64(stat.Blocks) * stat.Bsize, int64(stat.Bavail) * stat.Bsize, err
}

func overwrite(file *os.File, content []byte, at int64) error {
	if _, err := file.WriteAt(content, at); err != nil {
		return err
	}
	return unix.Fdatasync(int(file.Fd()))
}

// Sync makes everything durable on the file system that holds the directory.
func Sync(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
