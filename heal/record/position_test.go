package record_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgkeel/pgkeel/heal/record"
)

// branch is a timeline with every record that leads to its end.
type branch struct {
	history record.History
	log     []record.Position
}

// randomTree forks timelines off random records of earlier ones. Sizes are small, so that LSNs often coincide.
func randomTree(random *rand.Rand) []branch {
	var tree []branch
	for timeline := record.Term(1); timeline < 12; timeline += record.Term(1 + random.IntN(3)) {
		b := branch{history: record.History{Timeline: timeline}}
		var lsn record.LSN
		if len(tree) > 0 {
			parent := tree[random.IntN(len(tree))].log
			b.log = slices.Clone(parent[:1+random.IntN(len(parent))])
			lsn = b.log[len(b.log)-1].LSN
		}
		for range 1 + random.IntN(4) {
			lsn += record.LSN(1 + random.IntN(2))
			b.log = append(b.log, record.Position{Timeline: timeline, LSN: lsn})
		}
		for i, p := range b.log[:len(b.log)-1] {
			if b.log[i+1].Timeline != p.Timeline {
				b.history.Forks = append(b.history.Forks, p)
			}
		}
		tree = append(tree, b)
	}
	return tree
}

func TestAHistoryContainsExactlyItsOwnRecords(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 500 {
		tree := randomTree(random)
		for _, b := range tree {
			for _, other := range tree {
				for _, p := range other.log {
					if got := b.history.Contains(p); got != slices.Contains(b.log, p) {
						t.Fatalf("%+v contains %s: %t", b.history, p, got)
					}
				}
			}
		}
	}
}

func TestATimelineOutranksAllOlderOnesHoweverLong(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 500 {
		var written []record.Position
		for _, b := range randomTree(random) {
			written = append(written, slices.DeleteFunc(b.log, func(p record.Position) bool { return p.LSN <= b.history.Begin() })...)
		}
		for i := 1; i < len(written); i++ {
			if earlier, later := written[i-1], written[i]; earlier.Compare(later) >= 0 || later.Compare(earlier) <= 0 {
				t.Fatalf("%s is not before %s", earlier, later)
			}
		}
	}
}

func TestLSNsAreWrittenAsPostgreSQLWritesThem(t *testing.T) {
	if lsn, err := record.ParseLSN("16/B374D848"); lsn != 0x16_B374D848 || err != nil {
		t.Errorf("read %#x, %v", uint64(lsn), err)
	}
	random := rand.New(rand.NewPCG(3, 0))
	for range 1000 {
		want := record.LSN(random.Uint64() >> random.IntN(64))
		if got, err := record.ParseLSN(want.String()); got != want || err != nil {
			t.Fatalf("%s reads back as %s, %v", want, got, err)
		}
	}
	for _, text := range []string{"", "16", "16/", "x/1", "100000000/0"} {
		if lsn, err := record.ParseLSN(text); err == nil {
			t.Errorf("%q reads as %s", text, lsn)
		}
	}
}
