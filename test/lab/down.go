package lab

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Down removes the lab, or what a crashed one left. It does nothing if there is none.
func Down() error {
	if os.Geteuid() != 0 {
		if _, err := loadState(); errors.Is(err, ErrDown) {
			return nil
		}
		return Check()
	}
	turn, err := tools.Lock(turnFile)
	if err != nil {
		return err
	}
	defer turn.Close()
	return tearDown()
}

// tearDown forgets the lab last, so that it can be run again if it fails.
func tearDown() error {
	dir := runDir()
	if s, err := loadState(); err == nil {
		dir = s.Dir
		l := newLab(s)
		// A process that waits for a frozen disk cannot die until the disk is released.
		if err := l.cgroup.destroy(func() error { return cutPower(l.disks("*")) }); err != nil {
			return err
		}
	} else if !errors.Is(err, ErrDown) {
		return err
	}
	if err := unmountBelow(dir); err != nil {
		return err
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.RemoveAll(stateDir); err != nil {
		return err
	}
	if ownership != nil {
		ownership.Close()
		ownership = nil
	}
	return nil
}

// mountsBelow lists the mount points inside a directory, oldest first.
func mountsBelow(dir string) ([]string, error) {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	var points []string
	for line := range strings.Lines(string(table)) {
		point := strings.ReplaceAll(strings.Fields(line)[1], `\040`, " ")
		if strings.HasPrefix(point, dir+"/") {
			points = append(points, point)
		}
	}
	return points, nil
}

func unmountBelow(dir string) error {
	points, err := mountsBelow(dir)
	if err != nil {
		return err
	}
	for _, point := range slices.Backward(points) {
		if err := unmount(point); err != nil {
			return err
		}
	}
	return nil
}

// unmount detaches what is mounted at a path, if anything is.
func unmount(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH)
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return &fs.PathError{Op: "unmount", Path: path, Err: err}
}

// startJanitor starts the one process that is outside the lab's cgroup, and out of reach of Ctrl-C.
func (l *Lab) startJanitor() error {
	owner, err := os.Open(ownerFile)
	if err != nil {
		return err
	}
	defer owner.Close()
	argv := l.role(roleJanitor)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = owner
	return l.detach("janitor", cmd)
}

// runJanitor waits until the owner lets go of the file on standard input, as it does at the latest by dying.
func runJanitor() error {
	if err := syscall.Flock(syscall.Stdin, syscall.LOCK_SH); err != nil {
		return err
	}
	turn, err := tools.Lock(turnFile)
	if err != nil {
		return err
	}
	defer turn.Close()
	if s, err := loadState(); err == nil && !s.Kept && !s.alive() {
		return tearDown()
	}
	return nil
}
