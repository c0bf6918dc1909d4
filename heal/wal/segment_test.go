package wal

import (
	"math"
	"testing"

	"github.com/pgkeel/pgkeel/heal/record"
)

func lineage(timeline record.Term, forks ...record.Position) record.History {
	return record.History{Timeline: timeline, Forks: forks}
}

func TestASegmentBelongsToTheLastTimelineThatBeginsInIt(t *testing.T) {
	h := lineage(9, record.Position{Timeline: 1, LSN: 2 * SegmentSize}, record.Position{Timeline: 4, LSN: 3*SegmentSize + 8},
		record.Position{Timeline: 6, LSN: 3*SegmentSize + 800})
	for at, want := range map[record.LSN]string{
		2*SegmentSize - 1: "000000010000000000000001",
		2 * SegmentSize:   "000000040000000000000002",
		3 * SegmentSize:   "000000090000000000000003",
		5<<32 - 1:         "0000000900000004000003FF",
	} {
		segment := SegmentOf(h, at)
		if parsed, ok := ParseSegment(want + ".zst"); segment.String() != want || !ok || parsed != segment {
			t.Errorf("%s is in %s, want %s, which reads as %v", at, segment, want, parsed)
		}
	}
	if _, ok := ParseSegment("00000004.history"); ok {
		t.Error("a history file passes for a segment")
	}
}

func TestWhereHistoriesPart(t *testing.T) {
	first, second := record.Position{Timeline: 1, LSN: 100}, record.Position{Timeline: 3, LSN: 200}
	for _, c := range []struct {
		a, b record.History
		want record.LSN
	}{
		{lineage(3, first), lineage(3, first), math.MaxUint64},
		{lineage(1), lineage(5, first, second), 100},
		{lineage(3, first), lineage(5, first, second), 200},
		{lineage(2, first), lineage(5, first, second), 100},
		{lineage(3, record.Position{Timeline: 1, LSN: 50}), lineage(3, first), 50},
	} {
		if one, other := Parting(c.a, c.b), Parting(c.b, c.a); one != c.want || other != c.want {
			t.Errorf("%v and %v part at %s or %s, want %s", c.a, c.b, one, other, c.want)
		}
	}
}
