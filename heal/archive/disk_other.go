//go:build !linux

package archive

import (
	"os"
	"syscall"
)

func startWriting(*os.File, int64, int64) {}

func makeDurable(string) error { return syscall.Sync() }
