package wal

import (
	"fmt"
	"os"
	"slices"

	"github.com/pgkeel/pgkeel/heal/record"
)

// The names of files: a timeline, and for a segment the high half of its LSN and its number within that.
const (
	historyName = "%08X.history"
	segmentName = "%08X%08X%08X"
)

// listing is what a directory holds, each list in rising order.
type listing struct {
	histories []record.Term
	genuine   map[record.Term]bool // the histories that are no placeholders
	segments  map[record.Term][]record.LSN
}

func (l listing) lastHistory() record.Term { return slices.Max(append(l.histories, 1)) }

func (d Dir) list() (listing, error) {
	found := listing{genuine: map[record.Term]bool{1: true}, segments: map[record.Term][]record.LSN{}}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return found, err
	}
	for _, entry := range entries {
		var timeline record.Term
		var high, number record.LSN
		name := entry.Name() + "\n" // so that nothing may follow
		if _, err := fmt.Sscanf(name, segmentName+"\n", &timeline, &high, &number); err == nil {
			found.segments[timeline] = append(found.segments[timeline], high<<32+number*SegmentSize)
		} else if _, err := fmt.Sscanf(name, historyName+"\n", &timeline); err == nil {
			info, err := entry.Info()
			if err != nil {
				return found, err
			}
			// A placeholder may be cut short by a crash. One line of a real history is longer than all of it.
			found.genuine[timeline] = info.Size() > int64(len(placeholder))
			found.histories = append(found.histories, timeline)
		}
	}
	return found, nil
}
