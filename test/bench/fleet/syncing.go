//go:build linux

package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// idle is how long an idle fleet is watched. It spans a poll.
const idle = 11 * time.Second

func (b *bench) syncing(ctx context.Context) (err error) {
	k, err := startKubernetes(ctx, b.Dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.Stop()) }()
	if err := b.single(ctx, k); err != nil {
		return err
	}
	in, err := b.install(ctx, k, "fleet")
	if err != nil {
		return err
	}
	if _, err := k.kubectl(ctx, "", "create", "namespace", "baseline"); err != nil {
		return err
	}
	if err := b.changeAll(ctx, in, "100 new", "1.3x the baseline"); err != nil {
		return err
	}
	if err := b.changeAll(ctx, in, "100 changed", "3 s"); err != nil {
		return err
	}
	if err := b.atSize(ctx, in, "0.25 s", "100 MB"); err != nil || b.Large <= medium {
		return err
	}
	took, err := in.change(ctx, medium, b.Large)
	if err != nil {
		return err
	}
	b.add(fmt.Sprint(b.Large-medium, " more"), seconds(took), "", "")
	return b.atSize(ctx, in, "0.5 s", "250 MB")
}

func (b *bench) single(ctx context.Context, k kubernetes) error {
	in, err := b.install(ctx, k, "single")
	if err != nil {
		return err
	}
	if _, err := in.change(ctx, 0, 1); err != nil {
		return err
	}
	return errors.Join(b.changeOne(ctx, in, "0.1 s"), in.sync.Stop(), in.heal.Stop())
}

func (b *bench) changeAll(ctx context.Context, in *installation, work, target string) error {
	took, err := in.change(ctx, 0, medium)
	if err != nil {
		return err
	}
	baseline, objects, err := in.copyObjects(ctx, in.namespace, "baseline")
	if err != nil {
		return err
	}
	b.add(work, seconds(took)+", "+ratio(took, baseline),
		fmt.Sprintf("%d `kubectl apply --server-side` at once, %d objects: %s", appliers, objects, seconds(baseline)), target)
	return nil
}

func (b *bench) changeOne(ctx context.Context, in *installation, target string) error {
	size, turn := len(in.minors), 0
	times, err := sample(runs, func() (time.Duration, error) {
		i := turn * size / runs
		turn++
		return in.change(ctx, i, i+1)
	})
	if err != nil {
		return err
	}
	b.add(fmt.Sprintf("One changed, fleet of %d, %s", size, in.layout), times.String(), "", target)
	return nil
}

// atSize measures one change in both layouts, and then the fleet at rest.
func (b *bench) atSize(ctx context.Context, in *installation, speed, room string) error {
	if err := b.changeOne(ctx, in, speed); err != nil {
		return err
	}
	// Every file moves. The change that goes with it shows when that has been read.
	in.layout = map[layout]layout{oneEach: oneRoot, oneRoot: oneEach}[in.layout]
	if _, err := in.change(ctx, 0, 1); err != nil {
		return err
	}
	if err := b.changeOne(ctx, in, speed); err != nil {
		return err
	}
	writes, err := in.writesDuring(func() { time.Sleep(idle) })
	if err != nil {
		return err
	}
	resident, err := in.memory()
	if err != nil {
		return err
	}
	size := len(in.minors)
	b.add(fmt.Sprintf("API writes in %s of an idle fleet of %d, Leases aside", idle, size), fmt.Sprint(writes), "", "0")
	b.add(fmt.Sprint("Resident memory of a replica at ", size), resident.String(), "", room)
	return nil
}
