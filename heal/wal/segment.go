package wal

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgkeel/pgkeel/heal/record"
)

// Segment is one file of WAL.
type Segment struct {
	Timeline record.Term
	Start    record.LSN
}

// Floor is the start of the segment that holds a position.
func Floor(at record.LSN) record.LSN { return at - at%SegmentSize }

// SegmentOf is the segment that holds a position in a history. One in which a timeline begins belongs to that timeline.
func SegmentOf(h record.History, at record.LSN) Segment {
	return Segment{Through(h, Floor(at)+SegmentSize).Timeline, Floor(at)}
}

// ParseSegment reads the segment's name with which a file's name begins.
func ParseSegment(name string) (Segment, bool) {
	var timeline record.Term
	var high, number record.LSN
	_, err := fmt.Sscanf(name, segmentName, &timeline, &high, &number)
	return Segment{timeline, high<<32 + number*SegmentSize}, err == nil
}

func (s Segment) String() string {
	return fmt.Sprintf(segmentName, s.Timeline, uint32(s.Start>>32), uint32(s.Start)/SegmentSize)
}

// Path is where the directory holds a segment.
func (d Dir) Path(s Segment) string { return filepath.Join(string(d), s.String()) }

// Read fills the buffer from the start of a segment. One that is recycled meanwhile counts as missing, since
// PostgreSQL renames a file before it writes to it again.
func (d Dir) Read(s Segment, buffer []byte) error {
	file, err := os.Open(d.Path(s))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.ReadAt(buffer, 0); err != nil {
		return fmt.Errorf("read %s: %w", file.Name(), err)
	}
	_, err = os.Stat(file.Name())
	return err
}

// First is the start of the first segment of a history that the directory holds at or after a position.
func (d Dir) First(h record.History, from record.LSN) (record.LSN, error) {
	present, err := d.list()
	if err != nil {
		return 0, err
	}
	var found []record.LSN
	for timeline, starts := range present.segments {
		for _, start := range starts {
			if start >= from && SegmentOf(h, start).Timeline == timeline {
				found = append(found, start)
			}
		}
	}
	if len(found) == 0 {
		return 0, fmt.Errorf("%s holds no WAL of timeline %d from %s on", d, h.Timeline, from)
	}
	return slices.Min(found), nil
}

// Through is the history of a log that follows h and ends at that position.
func Through(h record.History, end record.LSN) record.History {
	for i, fork := range h.Forks {
		if end <= fork.LSN {
			return record.History{Timeline: fork.Timeline, Forks: h.Forks[:i]}
		}
	}
	return h
}

// Parting is the position up to which two histories are the same log. For equal ones it is the greatest there is.
func Parting(a, b record.History) (shared record.LSN) {
	ends := func(h record.History) []record.Position {
		return append(slices.Clip(h.Forks), record.Position{Timeline: h.Timeline, LSN: math.MaxUint64})
	}
	ours, theirs := ends(a), ends(b)
	for i := 0; i < min(len(ours), len(theirs)) && ours[i].Timeline == theirs[i].Timeline; i++ {
		if shared = min(ours[i].LSN, theirs[i].LSN); ours[i] != theirs[i] {
			break
		}
	}
	return shared
}

// HistoryFile is the name and content of a timeline's history file.
func HistoryFile(h record.History) (name string, content []byte) {
	for _, fork := range h.Forks {
		content = fmt.Appendf(content, "%d\t%s\tno recovery target specified\n", fork.Timeline, fork.LSN)
	}
	return fmt.Sprintf(historyName, h.Timeline), content
}
