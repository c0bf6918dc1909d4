//go:build linux

package archive

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

func TestEveryVersionComesBackAcrossAFailover(t *testing.T) {
	server(t)
	t.Parallel()
	for major := oldest; major <= newest; major++ {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			s := newSite(t, major)
			first := s.initdb()
			first.ship()
			second := first.standby()
			second.backup(first)
			first.stopShipping() // what follows is left for the next primary to ship
			first.bulk()
			first.add("a")
			second.follows(first)
			first.Kill()
			second.promote(4)
			second.ship()
			second.sql(`begin; insert into rows (name) values ('b'); prepare transaction 'b'`)
			session := got(second.Connect(t.Context(), "postgres"))(t)
			defer session.Close(t.Context())
			between := time.Now()
			got(session.Exec(t.Context(), `commit prepared 'b'`))(t)
			second.flush()

			restored := s.restore(archiver.RestoreJob{Target: bucket.Target{Time: between}, Timeline: 9})
			restored.holds("a")
			if h := restored.history; h.Timeline != 9 || len(h.Forks) != 2 || h.Forks[1].Timeline != 4 {
				t.Errorf("the history is %v, want 1, 4, 9", h)
			}
			if prepared := restored.sql(`select gid from pg_prepared_xacts`); prepared != "b" {
				t.Errorf("the prepared transaction is %q", prepared)
			}
			histories := slices.DeleteFunc(s.keys(""), func(key string) bool { return !strings.HasSuffix(key, ".history") })
			if len(histories) != 1 || filepath.Base(histories[0]) != "00000004.history" {
				t.Errorf("the archive has the history files %v", histories)
			}
		})
	}
}

func TestEachKindOfTarget(t *testing.T) {
	s := newSite(t, newest)
	early := time.Now()
	p := s.initdb()
	p.ship()
	p.sql(`select pg_create_restore_point('too early')`)
	fails(t, s.refusal(bucket.Target{}), archiver.ErrRefused)
	older := p.backup(p)
	afterA := p.add("a")
	p.bulk()
	p.add("b")
	afterB := p.lsn()
	p.add("c")
	p.sql(`select pg_create_restore_point('it''s a/point')`)
	p.add("d")
	newer := p.backup(p)
	afterE := p.add("e")
	p.flush()

	s.expect(bucket.Target{Time: afterA}, "a")
	s.expect(bucket.Target{LSN: afterB.String()}, "a b")
	s.expect(bucket.Target{Point: "it's a/point"}, "a b c")
	s.expect(bucket.Target{Time: afterE}, "a b c d e") // no commit follows

	window := s.life(p.source.Life).Window()
	if !window.From.Equal(older.Ended) || window.Until.Before(afterE) || !s.life(p.source.Life).LastBackup().Equal(newer.Ended) {
		t.Errorf("the window is %+v, with backups that ended at %s and %s", window, older.Ended, newer.Ended)
	}
	from := window.From.Format(time.RFC3339Nano)
	fails(t, s.refusal(bucket.Target{Time: early}), archiver.ErrRefused, "outside the window", from)
	fails(t, s.refusal(bucket.Target{LSN: "0/1"}), archiver.ErrRefused, "outside the window", from)
	fails(t, s.refusal(bucket.Target{LSN: "F/0"}), archiver.ErrRefused, "outside the window", from)
	fails(t, s.refusal(bucket.Target{Point: "too early"}), archiver.ErrRefused, "outside the window", from)
	fails(t, s.refusal(bucket.Target{Point: "typo"}), archiver.ErrRefused, "no restore point")
	fails(t, s.refusal(bucket.Target{Life: "1"}), archiver.ErrRefused, p.source.Life.String())
	_, _, err := s.attempt(archiver.RestoreJob{Target: bucket.Target{Time: time.Now().Add(time.Hour)}})
	fails(t, err, archiver.ErrRefused, "outside the window")

	// A commit that is not archived holds the window's end back, and a restore waits for it.
	job := archiver.RestoreJob{Data: filepath.Join(t.TempDir(), "data"), WALDir: t.TempDir(), Plain: true}
	p.add("f")
	job.Target.Time = time.Now()
	p.add("g")
	fails(t, s.refusal(job.Target), archiver.ErrRefused, "outside the window")
	restored := got(s.Restore(t.Context(), job, func(progress archiver.Progress) {
		if progress.Phase == archiver.Awaiting {
			p.switchWAL()
		}
	}))(t)
	if rows := s.plainly(job.Data); rows != "a b c d e f" || restored.Backup.ID != newer.ID {
		t.Errorf("the rows are %q, from backup %s", rows, restored.Backup.ID)
	}
	if link, _ := os.Readlink(filepath.Join(job.Data, "pg_wal")); link != job.WALDir {
		t.Errorf("pg_wal leads to %q", link)
	}
	_, err = s.Restore(t.Context(), job, func(archiver.Progress) {})
	fails(t, err, nil, "is not empty")
	s.Bin = bins[oldest]
	fails(t, s.refusal(bucket.Target{}), archiver.ErrRefused, "PostgreSQL 18")
}

func TestRestoringTwiceAndUndoing(t *testing.T) {
	s := newSite(t, newest)
	first := s.initdb()
	first.ship()
	first.backup(first)
	afterA := first.add("a")
	first.add("b")
	first.flush()

	second := s.restore(archiver.RestoreJob{Target: bucket.Target{Time: afterA}})
	if slot := second.sql(`select slot_name from pg_replication_slots where restart_lsn is not null`); slot != archiver.Slot {
		t.Errorf("the reserved slot is %q", slot)
	}
	afterC := first.add("c") // it stays in an unfinished segment
	shorter := first.lsn() - 8
	first.retire()
	must(t, s.Drain(t.Context(), first.source, first.history, shorter)) // it must take nothing back
	second.source.Began = time.Now()
	second.ship()
	eventually(t, "the new life is known", func() bool { return second.shipping().Archived > 0 })
	s.expect(bucket.Target{}, "a") // with nothing of its own yet
	afterX := second.add("x")
	second.add("y")
	second.retire()

	third := s.restore(archiver.RestoreJob{Target: bucket.Target{Time: afterX}})
	third.holds("a x")
	third.ship()
	third.add("z")
	third.flush()
	s.expect(bucket.Target{}, "a x z")
	third.retire()

	undone := s.restore(archiver.RestoreJob{Target: bucket.Target{Time: afterC}})
	undone.holds("a b c")
	undone.ship()
	undone.add("d")
	undone.flush()
	s.expect(bucket.Target{}, "a b c d")

	survey := got(s.Survey(t.Context()))(t)
	latest, past := survey.Latest()
	if len(survey.Lives) != 4 || past != archiver.Restorable || latest.Life != undone.source.Life || latest.Parent.Life != first.source.Life {
		t.Errorf("the latest of %d lives is %+v", len(survey.Lives), latest)
	}

	// A month on, the first life is still needed, until the current one has a backup of its own.
	later := time.Now().Add(30 * 24 * time.Hour)
	got(s.open().Prune(t.Context(), undone.source.Life, "1d", later))(t)
	if len(s.life(undone.source.Life).Windows) != 1 {
		t.Fatal("pruning has taken the only backup")
	}
	undone.backup(undone)
	got(s.open().Prune(t.Context(), undone.source.Life, "1d", later))(t)
	if left := s.keys(first.source.Life.String()); len(left) > 0 {
		t.Error("the first life still has", left)
	}
	s.expect(bucket.Target{}, "a b c d")
}

func TestADeadBranchMisleadsNothing(t *testing.T) {
	s := newSite(t, newest)
	old := s.initdb()
	old.ship()
	good := old.backup(old)
	next := old.standby()
	afterA := old.add("a")
	next.follows(old)
	next.promote(3) // forced: the old primary goes on, and archives what nobody else has
	old.add("lost")
	old.backup(old)
	next.add("b")

	// The rebuild of a standby does not wait for the archive to learn of the new timeline.
	source, rebuilt, err := s.attempt(archiver.RestoreJob{Standby: &next.history})
	must(t, err)
	control := got(scratch.ReadControl(t.Context(), s.Bin, source.Data))(t)
	if state := control["Database cluster state"]; rebuilt.Backup.ID != good.ID || state != "shut down in recovery" {
		t.Fatalf("the standby is %s, from backup %s", state, rebuilt.Backup.ID)
	}
	got(wal.Dir(filepath.Join(source.Data, "pg_wal")).Aim(next.history))(t)
	standby := s.start(source, next.history, next)
	standby.follows(next)
	standby.holds("a b")
	unrelated := record.History{Timeline: 2, Forks: []record.Position{{Timeline: 1, LSN: good.Start.LSN}}}
	_, _, err = s.attempt(archiver.RestoreJob{Standby: &unrelated})
	fails(t, err, archiver.ErrRefused, "no backup lies on the way")

	next.ship()
	next.flush()
	old.add("lost too")
	old.flush()
	s.expect(bucket.Target{}, "a b")
	if backups := s.life(old.source.Life).Backups; len(backups) != 1 || backups[0].ID != good.ID {
		t.Errorf("the backups that count are %v", backups)
	}
	// A point before the fork must not take the later timeline into its history.
	before := s.restore(archiver.RestoreJob{Target: bucket.Target{LSN: good.End.LSN.String()}})
	before.holds("")
	if h := before.history; len(h.Forks) != 1 || h.Forks[0].Timeline != 1 {
		t.Errorf("the history is %v", h)
	}
	s.expect(bucket.Target{Time: afterA}, "a")

	old.stopShipping()
	fails(t, old.Drain(t.Context(), old.source, old.history, old.lsn()), nil, "on timeline 3")
}

func TestAStandbyGetsWhatIsArchivedWhileItIsCopied(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.ship()
	p.backup(p)
	var late record.LSN
	job := archiver.RestoreJob{Data: t.TempDir(), Standby: &p.history}
	restored := got(s.open().Restore(t.Context(), job, func(archiver.Progress) {
		if late == 0 {
			p.bulk()
			late = p.lsn()
			p.flush()
		}
	}))(t)
	end, _, err := wal.Dir(filepath.Join(job.Data, "pg_wal")).End()
	if must(t, err); end != restored.Parent.Fork || end.LSN < late {
		t.Errorf("the standby's WAL ends at %s, and is said to at %s; want at least %s", end, restored.Parent.Fork, late)
	}
}

func TestDamageIsNeverRestoredInSilence(t *testing.T) {
	s := newSite(t, newest)
	key, other := got(age.GenerateX25519Identity())(t).String(), got(age.GenerateX25519Identity())(t).String()
	s.Keys.Identities = "\uFEFF# created on Windows\r\n" + key + "\r\n"
	p := s.initdb()
	p.ship()
	b := p.backup(p)
	p.bulk()
	p.add("a")
	p.flush()
	p.stopShipping()

	ctx, objects, life := t.Context(), s.open().store, folderOf(p.source.Life)
	for _, key := range s.keys("") {
		if strings.HasSuffix(key, ".zst") && !strings.HasPrefix(string(got(objects.Get(ctx, key))(t)), "age-encryption.org/") {
			t.Error(key, "is not encrypted")
		}
	}
	segment := func(n record.LSN) string {
		return life.segment(wal.SegmentOf(p.history, b.End.LSN+n*wal.SegmentSize), p.lsn())
	}
	part := func(n int) string { return life.part(b.ID, tarStream, n) }
	flip := func(content []byte, offset int) []byte {
		content[len(content)/2+offset] ^= 1
		return content
	}
	// repack is damage from before the upload, which the object's own checksum cannot show.
	repack := func(offset int) func(string) error {
		return func(key string) error {
			_, err := objects.Pack(ctx, key, flip(got(objects.Unpack(ctx, key, nil))(t), offset))
			return err
		}
	}
	for _, c := range []struct {
		key, says string
		harm      func(key string) error
	}{
		{segment(2), segment(2) + " is missing", func(key string) error { return objects.Delete(ctx, key) }},
		{segment(2), "out of place", func(key string) error { return objects.Put(ctx, key, got(objects.Get(ctx, segment(1)))(t)) }},
		{segment(2), "invalid WAL", repack(1000)},
		{segment(2), "replay", repack(0)}, // a page's magic number, which only PostgreSQL knows
		{part(0), part(0) + " is missing", func(key string) error { return objects.Delete(ctx, key) }},
		{part(0), part(0) + " is damaged", func(key string) error { return objects.Put(ctx, key, flip(got(objects.Get(ctx, key))(t), 0)) }},
		{part(0), "wrong size", func(key string) error { return objects.Put(ctx, key, nil) }},
		{part(0), "damaged", repack(0)},
		{life.backup(b.ID), "damaged", func(key string) error { return objects.Put(ctx, key, []byte("{")) }},
		{life.key(manifestFile), "life.json is missing", func(key string) error { return objects.Delete(ctx, key) }},
	} {
		sound := got(objects.Get(ctx, c.key))(t)
		must(t, c.harm(c.key))
		fails(t, s.refusal(bucket.Target{}), archiver.ErrDamaged, c.says)
		must(t, objects.Put(ctx, c.key, sound))
	}

	for _, s.Keys.Identities = range []string{"", other} {
		fails(t, s.refusal(bucket.Target{}), archiver.ErrDamaged, "no age key that was given opens it")
	}
	s.Keys.Identities = other + "\n" + key // rotated
	line := got(s.open().Verify(ctx, archiver.RestoreJob{Data: t.TempDir()}, func(archiver.Progress) {}))(t)
	if !strings.HasPrefix(line, b.ID) || !strings.HasSuffix(line, "databases: 1, tables: 1, all page checksums good") {
		t.Error("the verification says:", line)
	}
}

func TestADamagedPageIsFound(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.ship()
	p.add("a")
	p.sql(`checkpoint`)
	file := got(os.OpenFile(filepath.Join(p.source.Data, p.sql(`select pg_relation_filepath('rows')`)), os.O_WRONLY, 0))(t)
	defer file.Close()
	got(file.WriteAt([]byte("rot"), 4000))(t)
	_, err := s.Backup(t.Context(), p.backupJob(), func(archiver.Progress) {})
	fails(t, err, nil, "checksum verification failure")

	p.flush()
	if _, past := got(s.Survey(t.Context()))(t).Latest(); past != archiver.Unrestorable {
		t.Errorf("a life with a failed backup counts as %v", past)
	}
	p.stopShipping()
	must(t, p.Stop())
	_, err = s.open().checkPages(t.Context(), p.source.Data)
	fails(t, err, nil, "checksum verification failed")
}

func TestACancelledRestoreLeavesNoServer(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.ship()
	p.backup(p)
	p.bulk()
	p.flush()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	data := t.TempDir()
	var postmaster string
	_, err := s.Restore(ctx, archiver.RestoreJob{Data: data}, func(p archiver.Progress) {
		if p.Phase == archiver.Replaying && ctx.Err() == nil {
			pid, _ := os.ReadFile(filepath.Join(data, "postmaster.pid")) // a missing one fails the test below
			postmaster, _, _ = strings.Cut(string(pid), "\n")
			cancel()
		}
	})
	fails(t, err, context.Canceled)
	if postmaster == "" {
		t.Fatal("postmaster.pid named no server during replay")
	}
	eventually(t, "the postmaster is gone", func() bool {
		command, _ := os.ReadFile("/proc/" + postmaster + "/cmdline")
		return !strings.Contains(string(command), "postgres")
	})
}
