package agent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/volume"
)

const (
	// reserve is the free space below which a disk counts as full: PostgreSQL needs it for its next WAL segments.
	reserve = 16 << 20
	// The fsync percentile is taken over the latest fsyncWindow probes, after each fsyncBatch.
	fsyncWindow = 200
	fsyncBatch  = 20
)

// disk is one of the pod's volumes.
type disk struct {
	*volume.Disk
	name string

	mu     sync.Mutex
	usage  member.Usage
	free   int64
	fsyncs []time.Duration
}

// watchDisks writes to the volumes now and then, since a disk can be dead under a server that still answers reads.
func (a *agent) watchDisks(ctx context.Context) {
	for sleep(ctx, a.failureTimeout(), nil) {
		var failed error
		for _, d := range a.disks {
			probed := make(chan error, 1)
			go func() { probed <- d.probe() }()
			failed = errors.Join(failed, a.awaitProbe(probed))
		}
		a.measureDisks(failed)
	}
}

// awaitProbe waits in parts, so that a stall of the whole node is not taken for one of the disk.
func (a *agent) awaitProbe(probed <-chan error) error {
	for range member.HangFactor {
		select {
		case err := <-probed:
			return err
		case <-time.After(a.failureTimeout()):
		}
	}
	slog.Error("the disk does not answer")
	a.update(func(s *member.Self, now time.Time) { s.Probed(member.DiskFrozen, now) })
	return <-probed
}

// measureDisks notes how full the volumes are, and whether they fail.
func (a *agent) measureDisks(failed error) {
	usages, state, room := map[string]member.Usage{}, member.Disk(""), int64(0)
	for _, d := range a.disks {
		usage, err := d.measure()
		usages[d.name], failed, room = usage, errors.Join(failed, err), usage.Size
		if usage.Full {
			state = member.DiskFull
		}
	}
	if failed != nil {
		state = member.DiskFailing
	}
	if self := a.snapshot(); self.Disk == state && maps.Equal(self.Volumes, usages) {
		return
	}
	if failed != nil {
		slog.Error("the disk fails", "error", failed)
	}
	a.update(func(s *member.Self, now time.Time) {
		s.Probed(state, now)
		s.Volumes, s.Local.Room = usages, room
	})
}

func (d *disk) probe() error {
	took, err := d.Probe()
	if errors.Is(err, syscall.ENOSPC) {
		return nil // full is not failing
	} else if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fsyncs = append(d.fsyncs, took); len(d.fsyncs)%fsyncBatch == 0 {
		d.fsyncs = d.fsyncs[max(0, len(d.fsyncs)-fsyncWindow):]
		sorted := slices.Sorted(slices.Values(d.fsyncs))
		d.usage.Fsync = steadyFsync(d.usage.Fsync, sorted[(len(sorted)-1)*99/100])
	}
	return nil
}

// steadyFsync keeps the figure that was told until it is well out, so that an idle cluster has nothing new to say.
func steadyFsync(told, measured time.Duration) time.Duration {
	turnsSlow := told < member.SlowFsync && measured >= member.SlowFsync
	if !turnsSlow && measured < 3*told && 3*measured > told {
		return told
	}
	return max(measured.Truncate(100*time.Microsecond), 100*time.Microsecond)
}

func (d *disk) measure() (member.Usage, error) {
	size, free, err := d.Space()
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && size > 0 {
		d.free, d.usage.Size, d.usage.Full = free, size, free < reserve
		d.usage.Used = steadyUsed(d.usage.Used, 100*float64(size-free)/float64(size))
	}
	return d.usage, err
}

// steadyUsed rounds up to a multiple of five. It rises at once and falls late, since WAL comes and goes.
func steadyUsed(told int, percent float64) int {
	if percent <= float64(told) && percent > float64(told-10) {
		return told
	}
	return min(100, 5*(int(percent/5)+1))
}
