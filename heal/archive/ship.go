package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/archive/store"
	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
)

// batchTime is how long a backlog is shipped before the head is written, which frees the WAL.
const batchTime = 2 * time.Second

// shipper archives one primary's WAL. After any failure it starts again from what the bucket says.
type shipper struct {
	*Archive
	source archiver.Source
	folder folder
	dir    wal.Dir

	manifest manifest
	head     head        // has no timeline until it is read
	scanner  wal.Scanner // has seen the WAL up to the head
	status   archiver.Status
	looked   time.Time // for a backup after a hole
	// now dates the head.
	now func() time.Time
}

func (a *Archive) shipper(source archiver.Source) *shipper {
	return &shipper{Archive: a, source: source, folder: folderOf(source.Life), dir: wal.Dir(filepath.Join(source.Data, "pg_wal")), now: time.Now}
}

// Ship archives WAL as far as it is fed, and reports each change of status, until the context ends.
func (a *Archive) Ship(ctx context.Context, source archiver.Source, feeds <-chan archiver.Feed, report func(archiver.Status)) error {
	s := a.shipper(source)
	var feed archiver.Feed
	var failures int
	for behind := false; ; {
		if !behind || len(feeds) > 0 {
			select {
			case feed = <-feeds:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		before := s.status
		err := s.step(ctx, feed, false)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if behind = err != nil || s.behind(feed); err == nil {
			failures, s.status.Failing = 0, ""
		} else {
			failures, s.status.Failing, s.head = failures+1, err.Error(), head{}
		}
		if s.status != before {
			report(s.status)
		}
		if err := pause(ctx, time.Duration(min(failures, 5))*a.pace.poll); err != nil {
			return err
		}
	}
}

// Drain archives a stopped primary's WAL to its very end, unless the archive has that much already.
func (a *Archive) Drain(ctx context.Context, source archiver.Source, feed archiver.Feed) error {
	s := a.shipper(source)
	var found head
	if err := a.readHead(ctx, s.folder, &found); err != nil {
		return err
	}
	if found.History.Timeline == feed.History.Timeline {
		if to := found.last().To; to > feed.Safe || to == feed.Safe && found.Closed {
			return nil
		}
	}
	s.now = func() time.Time { return found.Written } // however late this is, the life has not run since
	for !s.head.Closed {
		if err := s.step(ctx, feed, true); err != nil {
			return err
		}
	}
	if s.head.last().To != feed.Safe {
		return fmt.Errorf("the archive ends at %s, and not where the WAL does, at %s", s.head.last().To, feed.Safe)
	}
	return nil
}

func (s *shipper) behind(feed archiver.Feed) bool { return s.head.last().To < wal.Floor(feed.Safe) }

// step ships one batch and writes the head. When closing, the last batch takes the unfinished segment too.
func (s *shipper) step(ctx context.Context, feed archiver.Feed, closing bool) error {
	if s.head.History.Timeline != feed.History.Timeline {
		if err := s.resume(ctx, feed.History); err != nil {
			return err
		}
	}
	end := wal.Floor(feed.Safe)
	if closing {
		end = feed.Safe
	}
	if s.head.last().To >= end && !closing && time.Since(s.head.Written) < s.pace.heartbeat {
		return s.lookForBackup(ctx)
	}
	if err := s.batch(ctx, end); err != nil {
		return err
	}
	if s.head.last().To >= end {
		s.head.last().reach(s.firstUnshipped(feed))
		s.head.Closed = closing
	}
	s.head.Written = s.now().UTC()
	if err := s.write(ctx, s.folder.head(feed.History.Timeline), s.head); err != nil {
		return err
	}
	s.status.Archived = s.head.last().To
	if s.status.Until = s.head.last().Until; s.status.Until.IsZero() && len(s.head.Runs) > 1 {
		s.status.Until = s.head.Runs[len(s.head.Runs)-2].Until
	}
	return s.lookForBackup(ctx)
}

func (r *run) reach(at time.Time) {
	if at.After(r.Until) {
		r.Until = at.UTC()
	}
}

// batch ships towards a position. It reads and checks the segments in order, and uploads them in parallel.
func (s *shipper) batch(ctx context.Context, end record.LSN) error {
	uploads := s.uploads(ctx)
	var err error
	for began := time.Now(); err == nil && s.head.last().To < end && time.Since(began) < batchTime; {
		err = s.next(uploads, end)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, wal.ErrInvalid) {
			err = s.skip()
		}
	}
	if failure := uploads.group.Wait(); failure != nil {
		return failure
	}
	return err
}

func (s *shipper) next(uploads uploads, end record.LSN) error {
	current, history := s.head.last(), s.head.History
	segment := wal.SegmentOf(history, current.To)
	content, size := borrow(), min(end-segment.Start, wal.SegmentSize)
	if err := s.dir.Read(segment, content[:size]); err != nil {
		return err
	}
	clear(content[size:])
	var points []string
	var latest time.Time
	_, err := s.scanner.Scan(segment.Start, content[:size], func(mark wal.Mark) bool {
		if mark.Kind == wal.Point {
			position := fmt.Sprintf(pointLayout, wal.Through(history, mark.End).Timeline, uint64(mark.End))
			points = append(points, path.Join(s.folder.points(mark.Name), position))
		}
		if mark.Time.After(latest) {
			latest = mark.Time
		}
		return true
	})
	if err != nil {
		return err
	}
	if id := wal.SystemID(content); id != s.source.Life.SystemID {
		return fmt.Errorf("the WAL is of system %s, and not of life %s", id, s.source.Life)
	}
	current.To = segment.Start + size
	current.reach(latest)
	return uploads.start(content, func(ctx context.Context) error {
		for _, point := range points {
			if err := s.store.Put(ctx, point, nil); err != nil {
				return err
			}
		}
		return s.upload(ctx, s.folder.segment(segment, end), content)
	})
}

// upload never overwrites. It looks first, since many stores ignore or refuse a conditional write. Two primaries
// that race for one name have the same content, which the quorum holds.
func (s *shipper) upload(ctx context.Context, key string, content []byte) error {
	present, err := s.store.Unpack(ctx, key, nil)
	switch {
	case errors.Is(err, store.ErrMissing):
		_, err = s.store.Pack(ctx, key, content)
	case err == nil && !bytes.Equal(present, content):
		err = fmt.Errorf("the archive already holds %s, with other content", key)
	}
	return err
}

// skip gives up the next segment, which is gone or damaged, and begins a run at the first one after it.
func (s *shipper) skip() error {
	current := *s.head.last()
	from, err := s.dir.First(s.head.History, current.To+wal.SegmentSize)
	if err != nil {
		return err
	}
	if inherits := len(s.head.Runs) == 1 && s.manifest.Parent != nil; current.From == current.To && !inherits {
		s.head.Runs = slices.Delete(s.head.Runs, len(s.head.Runs)-1, len(s.head.Runs))
	}
	s.head.Runs = append(s.head.Runs, run{From: from, To: from})
	s.scanner, s.status.Hole, s.looked = wal.Scanner{}, len(s.head.Runs) > 1, time.Now()
	return nil
}

// firstUnshipped is the last moment before any commit that the archive lacks. If that cannot be told it is zero.
func (s *shipper) firstUnshipped(feed archiver.Feed) time.Time {
	at, until := s.head.last().To, feed.At
	if at >= feed.Safe {
		return until
	}
	content, scanner := borrow()[:feed.Safe-at], s.scanner
	defer giveBack(content)
	if s.dir.Read(wal.SegmentOf(s.head.History, at), content) != nil {
		return time.Time{}
	}
	_, err := scanner.Scan(at, content, func(mark wal.Mark) bool {
		inherited := s.manifest.Parent != nil && mark.End <= s.manifest.Parent.Fork.LSN
		if !inherited && mark.Kind != wal.Tablespace && !mark.Time.After(until) {
			until = mark.Time.Add(-time.Microsecond)
		}
		return true
	})
	if err != nil {
		return time.Time{}
	}
	return until
}

// lookForBackup ends the report of a hole once some instance has taken a backup after it.
func (s *shipper) lookForBackup(ctx context.Context) error {
	if len(s.head.Runs) == 1 {
		s.status.Hole = false
		return nil
	}
	if mended := !s.status.Hole && !s.looked.IsZero(); mended || time.Since(s.looked) < s.pace.heartbeat/10 {
		return nil
	}
	l, err := s.load(ctx, s.folder)
	if l != nil {
		s.status.Hole, s.looked = l.summary().Hole, time.Now()
	}
	return err
}
