package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
)

// Backup takes a base backup of a local server, and returns once the WAL that it needs is archived too.
func (a *Archive) Backup(ctx context.Context, job archiver.BackupJob, progress func(archiver.Progress)) (archiver.Backup, error) {
	b := backup{Format: Format, folder: folderOf(job.Life)}
	b.Began = time.Now().UTC()
	b.ID = b.Began.Format(idLayout) + "-" + rand.Text()[:4]
	// A store that is down fails here, before the server has made a checkpoint for nothing.
	if _, err := a.store.List(ctx, b.folder.key(headsFolder)); err != nil {
		return archiver.Backup{}, err
	}
	if err := a.copyBase(ctx, job, &b, progress); err != nil {
		return archiver.Backup{}, err
	}
	progress(archiver.Progress{Phase: archiver.Awaiting, Percent: 100, Needs: b.End.LSN})
	if err := a.persist(ctx, func() error { return a.write(ctx, b.folder.backup(b.ID), b) }); err != nil {
		return archiver.Backup{}, err
	}
	return b.Backup, a.awaitWAL(ctx, job, b)
}

func (a *Archive) copyBase(ctx context.Context, job archiver.BackupJob, b *backup, progress func(archiver.Progress)) error {
	uploads := a.uploads(ctx)
	stream := func(name string) *partWriter {
		return &partWriter{archive: a, uploads: uploads, key: func(number int) string { return b.folder.part(b.ID, name, number) }}
	}
	base := &baseBackup{tar: stream(tarStream), manifest: stream(manifestStream), meter: meter{report: progress}}
	err := base.run(uploads.ctx, job)
	b.Ended = time.Now().UTC()
	if err == nil {
		err = errors.Join(base.tar.flush(), base.manifest.flush())
	}
	if failure := uploads.group.Wait(); failure != nil {
		return failure
	}
	b.Start, b.End, b.Size, b.ManifestSize = base.start, base.end, base.tar.size, base.manifest.size
	b.Stored = base.tar.stored.Load() + base.manifest.stored.Load()
	return err
}

// awaitWAL waits for as long as the archive's end comes nearer.
func (a *Archive) awaitWAL(ctx context.Context, job archiver.BackupJob, b backup) error {
	var seen run
	for began, moved := time.Now(), time.Now(); ; {
		var h head
		err := a.readHead(ctx, b.folder, &h)
		if h.Format > 0 && err == nil {
			if h.History.Timeline >= b.End.Timeline && (h.last().To >= b.End.LSN || !h.History.Contains(b.End)) {
				return a.confirm(ctx, job, b)
			}
			if h.last().To != seen.To {
				seen, moved = *h.last(), time.Now()
			}
		}
		if time.Since(moved) > a.pace.lag {
			return errors.Join(fmt.Errorf("the backup is stored, but does not count until its WAL up to %s is archived", b.End.LSN), err)
		}
		if err := a.await(ctx, began); err != nil {
			return err
		}
	}
}

func (a *Archive) confirm(ctx context.Context, job archiver.BackupJob, b backup) error {
	lives, err := a.catalog(ctx)
	if err != nil {
		return err
	}
	l := lives.find(job.Life)
	switch {
	case l != nil && slices.ContainsFunc(l.summary().Backups, func(other archiver.Backup) bool { return other.ID == b.ID }):
		return nil
	case l != nil && !l.head.History.Contains(b.End):
		return errors.New("the backup ends in WAL that a failover has left behind")
	}
	return fmt.Errorf("the archive lacks WAL between %s and %s, which the backup needs", b.Start.LSN, b.End.LSN)
}
