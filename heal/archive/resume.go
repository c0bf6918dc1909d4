package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/archive/store"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
)

// resume finds in the bucket where a primary with that history goes on.
func (s *shipper) resume(ctx context.Context, history record.History) error {
	var found head
	if err := s.begin(ctx); err != nil {
		return err
	}
	if err := s.readHead(ctx, s.folder, &found); err != nil {
		return err
	}
	switch {
	case found.History.Timeline > history.Timeline:
		return fmt.Errorf("the archive is on timeline %d, which is later than this server's", found.History.Timeline)
	case found.Format > 0:
		found.Runs = rewind(found.Runs, wal.Floor(min(found.last().To, wal.Parting(found.History, history))))
	case s.manifest.Parent != nil:
		found.Runs = []run{s.manifest.firstRun()}
	default:
		// A standby's first backup may start at an earlier checkpoint than the slot does.
		from, err := s.dir.First(history, 0)
		if err != nil {
			return err
		}
		found.Runs = []run{{From: from, To: from}}
	}
	s.head, s.looked = head{Format: Format, History: history, Runs: found.Runs}, time.Time{}
	s.prime(ctx)
	return s.announce(ctx, found.History.Timeline)
}

// announce writes the head of a timeline that is new to the archive, and then the history files since the one that
// it knew. So a history file beyond the highest head shows that a head is lost.
func (s *shipper) announce(ctx context.Context, known record.Term) error {
	history := s.head.History
	if history.Timeline > known {
		first := s.head
		first.Written = s.now().UTC()
		if err := s.write(ctx, s.folder.head(history.Timeline), first); err != nil {
			return err
		}
	}
	for last := len(history.Forks) - 1; last >= 0 && history.Timeline >= known; last-- {
		name, content := wal.HistoryFile(history)
		if err := s.store.Put(ctx, s.folder.key(walFolder, name), content); err != nil {
			return err
		}
		history = record.History{Timeline: history.Forks[last].Timeline, Forks: history.Forks[:last]}
	}
	return nil
}

// begin reads the life's manifest, or writes it.
func (s *shipper) begin(ctx context.Context) error {
	key := s.folder.key(manifestFile)
	if err := s.read(ctx, key, &s.manifest); !errors.Is(err, store.ErrMissing) {
		return err
	}
	version, err := os.ReadFile(filepath.Join(s.source.Data, "PG_VERSION"))
	if err != nil {
		return err
	}
	if s.source.Began.IsZero() {
		s.source.Began = time.Now()
	}
	s.manifest = manifest{Format: Format, Life: s.source.Life, Began: s.source.Began.UTC(), Parent: s.source.Parent}
	if s.manifest.Major, err = strconv.Atoi(strings.TrimSpace(string(version))); err != nil {
		return fmt.Errorf("PG_VERSION: %w", err)
	}
	return s.write(ctx, key, s.manifest)
}

// rewind forgets what was archived after a position. That is the segment in which a failover forked, an unfinished
// one, or the commits that a forced promotion gave up.
func rewind(runs []run, to record.LSN) []run {
	runs = slices.DeleteFunc(runs, func(r run) bool { return r.From > to })
	if len(runs) == 0 {
		return []run{{From: to, To: to}}
	}
	if last := &runs[len(runs)-1]; last.To > to {
		last.To, last.Until = to, time.Time{}
	}
	return runs
}

// prime shows the scanner the last archived segment, in which the next one's first record may begin. Without that
// the scanner only misses the one record.
func (s *shipper) prime(ctx context.Context) {
	s.scanner = wal.Scanner{}
	current := s.head.last()
	if current.From == current.To {
		return
	}
	buffer, segment := borrow(), wal.SegmentOf(s.head.History, current.To-1)
	defer giveBack(buffer)
	content, err := buffer, s.dir.Read(segment, buffer)
	if err != nil {
		content, err = s.store.Unpack(ctx, s.folder.segment(segment, current.To), buffer)
	}
	if err == nil && len(content) == wal.SegmentSize {
		_, err = s.scanner.Scan(segment.Start, content, func(mark wal.Mark) bool {
			current.reach(mark.Time)
			return true
		})
	}
	if err != nil {
		s.scanner = wal.Scanner{}
	}
}
