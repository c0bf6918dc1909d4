package agent

import (
	"context"
	"errors"
	"log/slog"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/names"
)

// watchDisk writes to the volume now and then, since a disk can be dead under a server that still answers reads.
func (a *agent) watchDisk(ctx context.Context) {
	for sleep(ctx, a.failureTimeout(), nil) {
		probed := make(chan error, 1)
		go func() { probed <- a.volume.Probe() }()
		err := a.awaitProbe(probed)
		if err == nil || errors.Is(err, syscall.ENOSPC) {
			a.setDisk(func(d member.Disk) bool { return d.Broken() }, "")
			err = a.measureDisk()
		}
		if err != nil {
			slog.Error("the disk fails", "error", err)
			a.setDisk(func(member.Disk) bool { return true }, member.DiskFailing)
		}
	}
}

// awaitProbe waits in parts, so that a stall of the whole node is not taken for one of the disk.
func (a *agent) awaitProbe(probed <-chan error) error {
	for range a.hangAttempts() {
		select {
		case err := <-probed:
			return err
		case <-time.After(a.failureTimeout()):
		}
	}
	slog.Error("the disk does not answer")
	a.setDisk(func(member.Disk) bool { return true }, member.DiskFrozen)
	return <-probed
}

func (a *agent) measureDisk() error {
	size, full, err := volume.Space(names.DataDir)
	if err != nil {
		return err
	}
	a.diskSize.Store(size)
	state := member.Disk("")
	if full {
		state = member.DiskFull
	}
	a.setDisk(func(d member.Disk) bool { return !d.Broken() }, state)
	return nil
}

func (a *agent) setDisk(from func(member.Disk) bool, to member.Disk) {
	a.update(func(s *member.Self, _ time.Time) {
		if from(s.Disk) {
			s.Disk = to
		}
	})
}
