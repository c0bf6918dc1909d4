//go:build linux

package archive

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// alone runs a statement that no transaction may hold.
func (i *instance) alone(sql string) {
	session := got(i.Connect(i.t.Context(), "postgres"))(i.t)
	defer session.Close(i.t.Context())
	got(session.Exec(i.t.Context(), sql))(i.t)
}

// rewrite changes a document in the archive.
func rewrite[T any](t *testing.T, a *Archive, key string, change func(*T)) {
	t.Helper()
	var document T
	must(t, a.read(t.Context(), key, &document))
	change(&document)
	must(t, a.write(t.Context(), key, document))
}

func TestWhatFollowsTheTargetDoesNoHarm(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.alone(`create database shop`)
	p.ship()
	p.backup(p)
	p.bulk() // segments without a commit, before the target and after it
	before := p.add("a")
	p.switchWAL()
	p.switchWAL()
	p.alone(`drop database shop`)
	outside := t.TempDir()
	p.alone(`create tablespace far location '` + outside + `'`)
	p.alone(`drop tablespace far`)
	p.flush()

	restored := s.restore(archiver.RestoreJob{Target: bucket.Target{Time: before}})
	restored.holds("a")
	must(t, got(restored.Connect(t.Context(), "shop"))(t).Close(t.Context()))

	must(t, os.Remove(outside))
	fails(t, s.refusal(bucket.Target{}), archiver.ErrDamaged, "creates a tablespace")
}

func TestAReusedPointIsNeverTakenForTheEarlierOne(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.ship()
	p.backup(p)
	p.sql(`select pg_create_restore_point('release')`)
	p.flush()
	p.add("a")
	p.sql(`select pg_create_restore_point('release')`)
	job := archiver.RestoreJob{Data: t.TempDir() + "/data", Plain: true, Target: bucket.Target{Point: "release"}}
	got(s.Restore(t.Context(), job, func(progress archiver.Progress) {
		if progress.Phase == archiver.Awaiting {
			p.switchWAL()
		}
	}))(t)
	if rows := s.plainly(job.Data); rows != "a" {
		t.Errorf("the rows are %q", rows)
	}

	p.stopShipping()
	a, key := s.open(), folderOf(p.source.Life).head(1)
	rewrite(t, a, key, func(h *head) { h.Written = h.Written.Add(-time.Hour) })
	got(a.plan(t.Context(), job, func(archiver.Progress) { t.Error("it waits for an archive that nobody writes to") }))(t)
	rewrite(t, a, key, func(h *head) { h.Runs = append(h.Runs, run{From: 1 << 40, To: 1 << 40}) })
	fails(t, s.refusal(job.Target), archiver.ErrRefused, "may lie in a hole")
}

func TestALateDrainIsNoSignOfLife(t *testing.T) {
	s := newSite(t, newest)
	p := s.initdb()
	p.ship()
	p.flush()
	p.stopShipping()
	stopped := time.Now()
	p.retire()
	if life := s.life(p.source.Life); !life.Closed || life.Written.After(stopped) || life.Written.Before(life.Began) {
		t.Errorf("shipping stopped at %s, and the life is %+v", stopped, life)
	}
}

func TestWhichLifeRan(t *testing.T) {
	life := func(name string, began, written int, closed bool) archiver.Life {
		return archiver.Life{Life: bucket.Life{SystemID: name}, Began: march(began), Written: march(written).Add(time.Minute), Closed: closed}
	}
	for name, c := range map[string]struct {
		lives []archiver.Life
		// want is by the day, with 0 for no target.
		want map[int]string
	}{
		"a drill":                {[]archiver.Life{life("p", 1, 20, false), life("d", 5, 7, false)}, map[int]string{0: "p", 6: "p", 10: "p"}},
		"a drill that still ran": {[]archiver.Life{life("p", 1, 20, false), life("d", 5, 20, false)}, map[int]string{0: "p", 6: "p"}},
		"a move":                 {[]archiver.Life{life("p", 1, 7, false), life("m", 5, 20, false)}, map[int]string{0: "m", 2: "p", 10: "m"}},
		"a rebirth just now":     {[]archiver.Life{life("p", 1, 5, false), life("r", 5, 0, false)}, map[int]string{0: "r", 4: "p"}},
		"a primary that lingers": {[]archiver.Life{life("p", 1, 9, true), life("r", 5, 7, false)}, map[int]string{0: "r", 4: "p", 6: "r"}},
		"a restore in a drill's time": {
			[]archiver.Life{life("p", 1, 9, true), life("d", 5, 20, false), life("r", 9, 20, false)}, map[int]string{0: "r", 6: "p", 10: "r"},
		},
	} {
		for day, want := range c.want {
			var at time.Time
			if day > 0 {
				at = march(day)
			}
			if found := (archiver.Survey{Lives: c.lives}).At(at).SystemID; found != want {
				t.Errorf("%s: on day %d the life is %s, want %s", name, day, found, want)
			}
		}
	}
}

func TestADrillNeitherReplacesNorPrunesItsParent(t *testing.T) {
	s, a := storedEarlier(t)
	rewrite(t, a, "7/heads/00000003.json", func(h *head) { h.Closed, h.Written, h.last().Until = false, march(25), march(25) })
	s.leads(bucket.Target{}, "BBBB", "0/1800100")
	s.leads(bucket.Target{Time: march(16)}, "BBBB", "0/1800100")
	if latest, _ := got(s.Survey(t.Context()))(t).Latest(); latest.String() != "7" {
		t.Error("the latest life is", latest.Life)
	}
	parent := s.keys("7")
	for _, day := range []int{26, 100} {
		got(a.Prune(t.Context(), current, "1h", march(day)))(t)
	}
	if left := s.keys("7"); !slices.Equal(left, parent) {
		t.Error("the parent is left with", left)
	}
}

func TestASiblingsLongerKeepIsHonoured(t *testing.T) {
	s, a := storedEarlier(t)
	sibling := manifest{Format: Format, Life: bucket.Life{SystemID: "7", Lineage: "c3"}, Began: march(13), Parent: s.life(current).Parent}
	must(t, a.write(t.Context(), "7-c3/life.json", sibling))
	must(t, a.write(t.Context(), "7-c3/keep.json", retention{Format: Format, Keep: "20w"}))
	got(a.Prune(t.Context(), current, "14d", march(60)))(t)
	s.leads(bucket.Target{Life: "7-c3"}, "BBBB", "0/1400100")
}

func TestPruningKeepsTheWayToAGrandparent(t *testing.T) {
	s, a := storedEarlier(t)
	child := manifest{Format: Format, Life: bucket.Life{SystemID: "7", Lineage: "c3"}, Began: march(20), Parent: s.life(current).Parent}
	child.Parent.Life, child.Parent.Fork.LSN = current, 0x1000200
	must(t, a.write(t.Context(), "7-c3/life.json", child))
	rewrite(t, a, "7-b2/heads/00000004.json", func(h *head) { h.Closed = true })
	got(a.Prune(t.Context(), child.Life, "14d", march(60)))(t)
	s.leads(bucket.Target{}, "BBBB", "0/1000200")
}

func TestDamagedDocumentsStopRestoresAndPruning(t *testing.T) {
	s, a := storedEarlier(t)
	ctx := t.Context()
	for _, key := range []string{"7-b2/heads/00000004.json", "5/heads/00000001.json"} {
		sound := got(a.store.Get(ctx, key))(t)
		must(t, a.store.Delete(ctx, key))
		fails(t, s.refusal(bucket.Target{}), archiver.ErrDamaged, key+" is missing")
		must(t, a.store.Put(ctx, key, sound))
	}
	const key = "7/backups/20260301T020000Z-AAAA.json"
	for _, id := range []string{"", "20260308T020000Z-BBBB"} {
		rewrite(t, a, key, func(b *backup) { b.ID = id })
		_, err := a.Prune(ctx, current, "14d", march(24))
		fails(t, err, archiver.ErrDamaged, key)
	}
}

func TestA404CostsNoBackup(t *testing.T) {
	s, _ := storedEarlier(t)
	var body atomic.Value
	s.behind(func(w http.ResponseWriter, r *http.Request) bool {
		hidden := strings.HasSuffix(r.URL.Path, "AAAA.json")
		if hidden {
			http.Error(w, body.Load().(string), http.StatusNotFound)
		}
		return hidden
	})
	body.Store("404 page not found")
	_, err := s.open().Prune(t.Context(), current, "14d", march(18))
	fails(t, err, nil, "the store refuses: NotFound")

	body.Store("<Error><Code>NoSuchKey</Code></Error>")
	got(s.open().Prune(t.Context(), current, "14d", march(18)))(t)
	if parts := s.keys("7/base/20260301T020000Z-AAAA"); len(parts) != 3 {
		t.Error("a backup that is listed is left with", parts)
	}
}
