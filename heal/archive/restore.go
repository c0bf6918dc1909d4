package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
)

// Restore makes a data directory, which is stopped cleanly and durable when it returns.
func (a *Archive) Restore(ctx context.Context, job archiver.RestoreJob, progress func(archiver.Progress)) (archiver.Restored, error) {
	r, err := a.plan(ctx, job, progress)
	if err != nil {
		return archiver.Restored{}, err
	}
	if err := a.checkPrograms(ctx, r.life.Major); err != nil {
		return archiver.Restored{}, err
	}
	if err := prepare(job); err != nil {
		return archiver.Restored{}, err
	}
	m := &meter{report: progress}
	if err := a.extract(ctx, r.backup, job.Data, m); err != nil {
		return archiver.Restored{}, err
	}
	s := &supply{route: r, dir: wal.Dir(filepath.Join(job.Data, "pg_wal")), next: wal.Floor(r.backup.Start.LSN)}
	if job.Standby != nil {
		s.extend = func() trail { return a.extended(ctx, job, s.trail) }
	}
	history, err := a.recover(ctx, job, s, m)
	if err == nil && job.Plain {
		err = a.makePlain(ctx, job)
	}
	if err != nil {
		return archiver.Restored{}, err
	}
	fork := record.Position{Timeline: s.aimed.Timeline, LSN: s.end}
	restored := archiver.Restored{
		SystemID: r.life.Life.SystemID, History: history, Parent: archiver.Parent{Life: r.life.Life, Fork: fork},
		Backup: r.backup.Backup, LastCommit: s.lastCommit,
	}
	if err := makeDurable(job.Data); err != nil || job.WALDir == "" {
		return restored, err
	}
	return restored, makeDurable(job.WALDir)
}

// extended is the trail with what has been archived since, which the primary may have recycled by now. A standby
// that cannot have it is no worse off for the attempt.
func (a *Archive) extended(ctx context.Context, job archiver.RestoreJob, t trail) trail {
	r, err := a.route(ctx, job)
	if err != nil || r.trail.from() > t.to() || min(r.trail.to(), wal.Parting(r.trail.history(), t.history())) < t.to() {
		return t
	}
	return r.trail
}

func (a *Archive) checkPrograms(ctx context.Context, major int) error {
	if os.Geteuid() == 0 {
		return errors.New("PostgreSQL does not run as root, and has to replay the WAL: restore as the user who is to own the data")
	}
	version, err := scratch.Command(ctx, a.client.Bin, "postgres", "--version").Output()
	if err != nil {
		return fmt.Errorf("the programs of PostgreSQL %d are needed to replay the WAL: %w", major, err)
	}
	var found int
	if _, err := fmt.Sscanf(string(version), "postgres (PostgreSQL) %d", &found); err != nil {
		return fmt.Errorf("read the version from %q: %w", version, err)
	}
	if found != major {
		return archiver.ErrRefused.Errorf("the backup is of PostgreSQL %d, and the programs are of %d", major, found)
	}
	return nil
}

// prepare makes the directories, and refuses any that holds something.
func prepare(job archiver.RestoreJob) error {
	dirs := []string{job.Data}
	if job.WALDir != "" {
		dirs = append(dirs, job.WALDir)
	}
	for _, dir := range dirs {
		if entries, err := os.ReadDir(dir); len(entries) > 0 {
			return fmt.Errorf("%s is not empty", dir)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if job.WALDir == "" {
		return nil
	}
	target, err := filepath.Abs(job.WALDir)
	if err != nil {
		return err
	}
	return os.Symlink(target, filepath.Join(job.Data, "pg_wal"))
}

// recover replays the supply, promotes unless a standby is wanted, and stops the server.
func (a *Archive) recover(ctx context.Context, job archiver.RestoreJob, s *supply, m *meter) (history record.History, err error) {
	settings, err := a.recoverySettings(ctx, job)
	if err != nil {
		return history, err
	}
	if err := s.aim(s.backup.End.LSN); err != nil {
		return history, err
	}
	server, err := startReplay(ctx, s, scratch.Options{Bin: a.client.Bin, Data: job.Data, Settings: settings})
	if err != nil {
		return history, err
	}
	defer server.close()
	if err := server.run(ctx, a, m); err != nil {
		return history, err
	}
	if job.Standby != nil {
		server.open()
		return s.aimed, server.Stop()
	}
	if history, err = server.promote(ctx, job); err != nil {
		return history, err
	}
	return history, server.Stop()
}

func (r *replay) promote(ctx context.Context, job archiver.RestoreJob) (history record.History, err error) {
	s := r.supply
	timeline := max(job.Timeline, s.aimed.Timeline+1)
	if err := errors.Join(s.dir.Skip(s.aimed.Timeline, timeline), r.Promote()); err != nil {
		return history, err
	}
	r.open()
	session, err := r.Connect(ctx, "template1")
	if err != nil {
		return history, err
	}
	defer session.Close(ctx)
	if history, err = s.dir.History(timeline); err != nil {
		return history, err
	}
	if history.Begin() != s.end {
		return history, archiver.ErrDamaged.Errorf("replay ended at %s, and should have at %s", history.Begin(), s.end)
	}
	if !job.Plain {
		_, err = session.Exec(ctx, `select pg_create_physical_replication_slot($1, true)`, archiver.Slot)
	}
	return history, err
}
