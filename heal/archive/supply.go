package archive

import (
	"context"
	"errors"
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

	scanner wal.Scanner
	// scanned is where the next segment to scan starts, and end how far the WAL is known to be wanted.
	scanned, end record.LSN
	// tablespace is the end of the first record since the backup's start that creates one, or zero.
	tablespace record.LSN
	lastCommit time.Time
	// aimed is the history that the files in pg_wal lead to.
	aimed record.History
	// last is the latest segment in pg_wal, and next where the one after it starts.
	last wal.Segment
	next record.LSN
	done bool
}

// errUnwanted ends a supply that is asked for no more.
var errUnwanted = errors.New("no more WAL is wanted")

// segments places one segment for each step.
func (s *supply) segments(ctx context.Context, a *Archive) iter.Seq[error] {
	return func(yield func(error) bool) {
		err := s.feed(ctx, a, func(content []byte) error {
			err := s.place(content)
			if err == nil && !yield(nil) {
				return errUnwanted
			}
			return err
		})
		if err != nil && !errors.Is(err, errUnwanted) {
			yield(err)
		}
	}
}

// feed passes on each segment once it is known how much of it is wanted, which for a time only the next commit
// tells. One segment waits for that in memory. Any that follow it without a commit are fetched again.
func (s *supply) feed(ctx context.Context, a *Archive, place func([]byte) error) error {
	s.scanned, s.end = s.next, s.backup.End.LSN
	if parent := s.life.Parent; !s.time.IsZero() && parent != nil && !s.life.Began.After(s.time) {
		s.end = max(s.end, parent.Fork.LSN)
	}
	held := borrow()
	defer giveBack(held)
	for {
		for content, err := range s.fetch(ctx, a, s.scanned, s.trail.to()) {
			if err != nil {
				return err
			}
			start := s.scanned
			over, err := s.scan(content)
			if err == nil && s.next < start && s.end > start {
				err = s.release(ctx, a, held, start, place)
			}
			switch waiting := s.next < start; {
			case err != nil:
			case over && waiting:
				s.done = true
				return place(held)
			case over:
				s.done = true
				return place(content)
			case waiting:
			case s.time.IsZero() || s.end >= s.scanned:
				err = place(content)
			default:
				copy(held, content)
			}
			if err != nil {
				return err
			}
		}
	}
}

// release places the segment that was held, and those after it up to a position.
func (s *supply) release(ctx context.Context, a *Archive, held []byte, to record.LSN, place func([]byte) error) error {
	if err := place(held); err != nil {
		return err
	}
	for content, err := range s.fetch(ctx, a, s.next, to) {
		if err == nil {
			err = place(content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *supply) fetch(ctx context.Context, a *Archive, from, to record.LSN) iter.Seq2[[]byte, error] {
	t, count := s.trail, int((to-from+wal.SegmentSize-1)/wal.SegmentSize)
	return a.fetch(ctx, count, func(i int) string { return t.segment(from + record.LSN(i)*wal.SegmentSize) })
}

// scan checks the next segment, and says whether the end is now final.
func (s *supply) scan(content []byte) (over bool, err error) {
	start := s.scanned
	if s.scanned += wal.SegmentSize; s.scanned == s.trail.to() && s.extend != nil {
		s.trail = s.extend()
	}
	if len(content) != wal.SegmentSize {
		return false, archiver.ErrDamaged.Errorf("in the archive, %s is damaged: it has the wrong size", s.trail.segment(start))
	}
	stopped, err := s.scanner.Scan(start, content[:min(s.trail.to()-start, wal.SegmentSize)], s.wants)
	if err != nil {
		return false, archiver.ErrDamaged.Errorf("in the archive, %s is damaged: %v", s.trail.segment(start), err)
	}
	if s.time.IsZero() {
		s.end = s.scanner.End
	}
	if s.tablespace != 0 && s.tablespace <= s.end {
		return false, archiver.ErrDamaged.Errorf("the WAL creates a tablespace at %s, and its replay would write into that "+
			"tablespace's own directory, outside the restored one; restore to a point before it, or after a backup that was "+
			"taken once it was dropped", s.tablespace)
	}
	if over = stopped || s.scanned >= s.trail.to(); over && s.scanner.End < max(s.end, s.backup.End.LSN) {
		return false, archiver.ErrDamaged.Errorf("the archived WAL ends at %s, before %s", s.scanner.End, max(s.end, s.backup.End.LSN))
	}
	return over, nil
}

// wants moves the end to each mark up to the target's time, and declines the first commit after it. What lies between
// the two is left out, because DROP DATABASE does its harm before it commits. Clocks may disagree, and the backup's
// own WAL is a must.
func (s *supply) wants(mark wal.Mark) bool {
	switch {
	case mark.Kind == wal.Tablespace:
		if s.tablespace == 0 && mark.End > s.backup.Start.LSN {
			s.tablespace = mark.End
		}
		return true
	case !s.time.IsZero() && mark.Time.After(s.time) && mark.End > s.end:
		return mark.Kind != wal.Commit
	case mark.Kind == wal.Commit:
		s.lastCommit = mark.Time
	}
	s.end = max(s.end, mark.End)
	return true
}

// place puts the next segment into pg_wal, and of the last one only what lies before the end.
func (s *supply) place(content []byte) error {
	start := s.next
	s.next += wal.SegmentSize
	end := s.next
	if s.done {
		if end = s.end; end <= start {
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

// aim shows recovery the timelines up to a position. It must not learn of one that it will not reach, which a
// promotion would write into the new history.
func (s *supply) aim(end record.LSN) (err error) {
	if history := wal.Through(s.trail.history(), end); history.Timeline > s.aimed.Timeline {
		s.aimed = history
		_, err = s.dir.Aim(history)
	}
	return err
}
