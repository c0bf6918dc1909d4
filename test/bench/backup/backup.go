//go:build linux

// Package backup owns the benchmark of base backups, restores and a WAL backlog. pgkeel and pgBackRest take turns
// on the same data, and on one SeaweedFS over TLS.
package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pgkeel/pgkeel/test/lab/tools"
	"github.com/pgkeel/pgkeel/test/s3"
)

// major is the newest PostgreSQL that Debian 12's pgBackRest knows.
const major = 15

// Options say what to measure. Sizes are in MiB.
type Options struct {
	Program        string
	Rounds         int
	Large, Backlog int64
	Progress       io.Writer
}

// tool is one way to keep an archive. Each value uses a part of the bucket of its own.
type tool interface {
	// attach starts a database, whose WAL waits until archive is called.
	attach(ctx context.Context, data string) (*database, error)
	// archive returns when every finished segment is in the bucket, and keeps archiving until the context ends.
	archive(ctx context.Context, db *database) error
	// backup returns when a full backup is restorable.
	backup(ctx context.Context, db *database) error
	// restore returns when the data directory is promoted, stopped and durable.
	restore(ctx context.Context, data string) error
}

var contenders = []struct {
	name string
	make func(b *bench, prefix string) tool
}{
	{"pgkeel", newKeel},
	{"pgBackRest", func(b *bench, prefix string) tool { return &backRest{bench: b, prefix: prefix} }},
	{"pgBackRest, tuned", func(b *bench, prefix string) tool {
		return &backRest{bench: b, prefix: prefix, tuning: "repo1-bundle=y\ncompress-level=1\n"}
	}},
}

type bench struct {
	Options
	dir, bin, pgBackRest string
	store                *s3.Server
	report               Report
}

// Run measures. It gives up root for good, as which PostgreSQL does not run.
func Run(ctx context.Context, o Options) (Report, error) {
	b := &bench{Options: o}
	err := b.prepare(ctx)
	defer os.RemoveAll(b.dir)
	if err != nil {
		return b.report, err
	}
	defer b.store.Stop()
	err = b.backups(ctx, "small", 10, 2)
	if err == nil && o.Large > 0 {
		err = b.backups(ctx, "large", o.Large, 1)
	}
	if err == nil && o.Backlog > 0 {
		err = b.backlog(ctx)
	}
	return b.report, err
}

func (b *bench) prepare(ctx context.Context) error {
	program, err := os.ReadFile(b.Program)
	var failures [3]error
	b.bin, failures[0] = tools.PostgresBin(ctx, major)
	b.pgBackRest, failures[1] = tools.Fetch(ctx, "pgbackrest")
	_, failures[2] = tools.Fetch(ctx, "weed")
	if err := errors.Join(append(failures[:], err)...); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		const nobody = 65534
		if err := errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody), os.Chdir("/")); err != nil {
			return err
		}
	}
	// pgBackRest's asynchronous archiver leaves its parent, and must still be counted.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("/var/tmp", "backupbench"); err != nil {
		return err
	}
	b.Program = filepath.Join(b.dir, "pgkeel-archiver")
	if err := os.WriteFile(b.Program, program, 0o700); err != nil {
		return err
	}
	b.store, err = s3.Start(ctx, filepath.Join(b.dir, "store"))
	return err
}

// turns gives each contender its turn in each round.
func (b *bench) turns(ctx context.Context, turn func(ctx context.Context, name string, t tool) error) error {
	for range b.Rounds {
		for _, c := range contenders {
			ctx, cancel := context.WithCancel(ctx)
			err := turn(ctx, c.name, c.make(b, rand.Text()))
			if cancel(); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

// measure starts with nothing left for the disk to do.
func (b *bench) measure(task Task, name string, do func() error) error {
	syscall.Sync()
	before, began := cpuTime(), time.Now()
	if err := do(); err != nil {
		return fmt.Errorf("%s: %w", task.Name, err)
	}
	took := time.Since(began)
	sample := Sample{task, name, took, cpuTime() - before}
	b.report.Samples = append(b.report.Samples, sample)
	fmt.Fprintf(b.Progress, "%s, %s: %.2f s, and %.2f s of CPU\n", task.Name, name, took.Seconds(), sample.CPU.Seconds())
	return nil
}

func (b *bench) backups(ctx context.Context, kind string, size int64, target float64) error {
	data, restored := filepath.Join(b.dir, kind), filepath.Join(b.dir, "restored")
	defer os.RemoveAll(data)
	fmt.Fprintf(b.Progress, "Filling the %s database\n", kind)
	want, total, err := b.fill(ctx, data, size)
	if err != nil {
		return err
	}
	return b.turns(ctx, func(ctx context.Context, name string, t tool) error {
		db, err := t.attach(ctx, data)
		if err != nil {
			return err
		}
		defer db.Kill()
		defer os.RemoveAll(restored)
		if err := t.archive(ctx, db); err != nil {
			return err
		}
		if err := b.measure(Task{fmt.Sprintf("Back up %d MiB", total>>20), target}, name, func() error { return t.backup(ctx, db) }); err != nil {
			return err
		}
		if err := db.Stop(); err != nil {
			return err
		}
		if err := b.measure(Task{fmt.Sprintf("Restore %d MiB", total>>20), target}, name, func() error { return t.restore(ctx, restored) }); err != nil {
			return err
		}
		return b.check(ctx, restored, want)
	})
}

func (b *bench) backlog(ctx context.Context) error {
	original, data := filepath.Join(b.dir, "backlog"), filepath.Join(b.dir, "copy")
	fmt.Fprintln(b.Progress, "Writing the backlog")
	if err := b.pileUp(ctx, original); err != nil {
		return err
	}
	return b.turns(ctx, func(ctx context.Context, name string, t tool) error {
		defer os.RemoveAll(data)
		if err := tools.Run(ctx, "cp", "-a", original, data); err != nil {
			return err
		}
		db, err := t.attach(ctx, data)
		if err != nil {
			return err
		}
		defer db.Kill()
		return b.measure(Task{fmt.Sprintf("Archive %d MiB of WAL", b.Backlog), 2}, name, func() error { return t.archive(ctx, db) })
	})
}
