//go:build linux

package archive

import (
	_ "embed"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

//go:embed testdata/format1.txt
var format1 string

var current = bucket.Life{SystemID: "7", Lineage: "b2"}

func march(day int) time.Time { return time.Date(2026, 3, day, 12, 0, 0, 0, time.UTC) }

func storedEarlier(t *testing.T) (*site, *Archive) {
	s := newSite(t, newest)
	a := s.open()
	for line := range strings.Lines(format1) {
		if key, content, _ := strings.Cut(strings.TrimSpace(line), " "); key != "#" {
			must(t, a.store.Put(t.Context(), key, []byte(content)))
		}
	}
	return s, a
}

// leads wants a target to be restored from that backup, and every object on the way to be there.
func (s *site) leads(target bucket.Target, backup, end string) {
	s.t.Helper()
	r := got(s.open().route(s.t.Context(), archiver.RestoreJob{Target: target}))(s.t)
	if !strings.HasSuffix(r.backup.ID, backup) || r.trail.to().String() != end {
		s.t.Errorf("%v leads from %s to %s, want from %s to %s", target, r.backup.ID, r.trail.to(), backup, end)
	}
	b := r.backup
	needed := []string{b.folder.part(b.ID, tarStream, int(b.Size/partSize)), b.folder.part(b.ID, manifestStream, 0)}
	for at := wal.Floor(b.Start.LSN); at < r.trail.to(); at += wal.SegmentSize {
		needed = append(needed, r.trail.segment(at))
	}
	present := s.keys("")
	if missing := slices.DeleteFunc(needed, func(key string) bool { return slices.Contains(present, key) }); len(missing) > 0 {
		s.t.Errorf("%v needs %v", target, missing)
	}
}

func TestFormat1IsRead(t *testing.T) {
	s, a := storedEarlier(t)
	s.leads(bucket.Target{}, "CCCC", "0/1C00000")
	s.leads(bucket.Target{Time: march(13)}, "BBBB", "0/1C00000")
	s.leads(bucket.Target{Time: march(11)}, "BBBB", "0/1800100")
	s.leads(bucket.Target{Time: march(2)}, "AAAA", "0/1800100")
	s.leads(bucket.Target{Point: "release"}, "AAAA", "0/800100")

	survey := got(s.Survey(t.Context()))(t)
	for want, except := range map[archiver.Past][]string{archiver.Restorable: nil, archiver.Unrestorable: {"7"}, archiver.NoPast: {"7", "5"}} {
		if _, past := survey.Latest(except...); past != want {
			t.Errorf("without %v the past is %v, want %v", except, past, want)
		}
	}
	must(t, a.store.Delete(t.Context(), "7/heads/00000003.json"))
	fails(t, s.refusal(bucket.Target{Life: "7"}), archiver.ErrDamaged, "7/heads/00000003.json is missing")
	must(t, a.removeLife(t.Context(), "7"))
	must(t, a.store.Put(t.Context(), "9/life.json", []byte(`{"format": 2, "life": 9}`)))
	_, err := s.Survey(t.Context())
	fails(t, err, archiver.ErrRefused, "needs a later pgkeel")
}

func TestPruningLeavesTheWindow(t *testing.T) {
	s, a := storedEarlier(t)
	unrelated := s.keys("5")
	prune := func(keep bucket.Keep, day int, gone ...string) {
		t.Helper()
		want := slices.DeleteFunc(s.keys(""), func(key string) bool {
			return slices.ContainsFunc(gone, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		})
		life := got(a.Prune(t.Context(), current, keep, march(day)))(t)
		left := slices.DeleteFunc(s.keys(""), func(key string) bool { return key == "7-b2/keep.json" && !slices.Contains(want, key) })
		if !slices.Equal(left, want) {
			t.Fatalf("keep %s on day %d leaves\n%s\nwant\n%s", keep, day, strings.Join(left, "\n"), strings.Join(want, "\n"))
		}
		if seen := s.life(current).Window(); life.Window() != seen {
			t.Errorf("pruning says that the window is %v, and a survey %v", life.Window(), seen)
		}
	}
	// The parent's keep holds for a day, and the wait begins anew when the shorter one is taken back.
	prune("1h", 18, "7/base/20260305T020000Z-CUTS")
	prune("14d", 19)
	prune("1h", 20)
	prune("10d", 20)
	s.leads(bucket.Target{Time: march(2)}, "AAAA", "0/1800100")

	prune("10d", 21, "7/backups/20260301", "7/base/20260301", "7/points", "7/wal/00000001/", "7/wal/00000003/000000030000000000000003")
	s.leads(bucket.Target{Time: march(11)}, "BBBB", "0/1800100")
	fails(t, s.refusal(bucket.Target{Time: march(2)}), archiver.ErrRefused, "from 2026-03-08T02:01:00Z")
	prune("10d", 24) // the parent has ended before the window, whose beginning still rests on it
	s.leads(bucket.Target{Time: march(14)}, "BBBB", "0/1C00000")

	prune("10d", 26, "7/", "7-b2/wal/00000004/000000040000000000000005")
	prune("10d", 1000)
	s.leads(bucket.Target{}, "CCCC", "0/1C00000")
	if !slices.Equal(s.keys("5"), unrelated) {
		t.Error("an unrelated life was pruned")
	}
}
