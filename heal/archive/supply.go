package archive

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
)

// supply puts a route's WAL into pg_wal, and cuts it off at the target. PostgreSQL then needs no target of its own:
// it replays what there is. So a time after the last commit works, and where replay must end is known and can be checked.
type supply struct {
	route
	dir wal.Dir
	// extend gives the trail as it is by now, for a standby, which wants the very end.
	extend func() trail

	scanner    wal.Scanner
	lastCommit time.Time
	// aimed is the history that the files in pg_wal lead to.
	aimed record.History
	// last is the latest segment in pg_wal, and next where the one after it starts.
	last wal.Segment
	next record.LSN
	done bool
}

// segments places one segment for each step.
func (s *supply) segments(ctx context.Context, a *Archive) iter.Seq[error] {
	return func(yield func(error) bool) {
		for !s.done {
			first, t := s.next, s.trail
			count := int((t.to() - first + wal.SegmentSize - 1) / wal.SegmentSize)
			for content, err := range a.fetch(ctx, count, func(i int) string { return t.segment(first + record.LSN(i)*wal.SegmentSize) }) {
				if err == nil {
					err = s.place(content)
				}
				if !yield(err) || err != nil || s.done {
					return
				}
			}
		}
	}
}

func (s *supply) place(content []byte) error {
	start := s.next
	if s.next += wal.SegmentSize; s.next == s.trail.to() && s.extend != nil {
		s.trail = s.extend()
	}
	if len(content) != wal.SegmentSize {
		return archiver.ErrDamaged.Errorf("in the archive, %s is damaged: it has the wrong size", s.trail.segment(start))
	}
	stopped, err := s.scanner.Scan(start, content[:min(s.trail.to()-start, wal.SegmentSize)], s.wants)
	if err != nil {
		return archiver.ErrDamaged.Errorf("in the archive, %s is damaged: %v", s.trail.segment(start), err)
	}
	end := s.next
	if s.done = stopped || s.next >= s.trail.to(); s.done {
		if end = s.scanner.End; end < s.backup.End.LSN {
			return archiver.ErrDamaged.Errorf("the archived WAL ends at %s, before the backup does", end)
		}
		if end <= start {
			return nil
		}
		clear(content[end-start:])
	}
	if err := s.aim(end); err != nil {
		return err
	}
	s.last = wal.Segment{Timeline: wal.Through(s.trail.history(), end).Timeline, Start: start}
	temporary := filepath.Join(string(s.dir), "segment.tmp")
	if err := os.WriteFile(temporary, content, 0o600); err != nil {
		return err
	}
	return os.Rename(temporary, s.dir.Path(s.last))
}

// wants declines the first commit after the target's time. Clocks may disagree, and the backup's own WAL is a must.
func (s *supply) wants(mark wal.Mark) bool {
	if mark.Point != nil {
		return true
	}
	if !s.time.IsZero() && mark.Time.After(s.time) && mark.End > s.backup.End.LSN {
		return false
	}
	s.lastCommit = mark.Time
	return true
}

// aim shows recovery the timelines up to a position. It must not learn of one that it will not reach, which a
// promotion would write into the new history.
func (s *supply) aim(end record.LSN) (err error) {
	if history := wal.Through(s.trail.history(), end); history.Timeline > s.aimed.Timeline {
		s.aimed = history
		_, err = s.dir.Aim(history)
	}
	return err
}
