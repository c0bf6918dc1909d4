package archive

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
)

// trail is WAL without a gap that a life can be restored along, and the backups on it. It may begin in ancestors.
type trail struct {
	// pieces are oldest first, and may overlap within the segment of a fork.
	pieces []piece
	// backups are complete, and oldest first.
	backups []backup
	until   time.Time
}

// piece is the part of a trail that one life holds.
type piece struct {
	life     *life
	from, to record.LSN
}

// trails gives one for each run, oldest first. Those with no WAL left have no pieces.
func (l *life) trails() (trails []trail) {
	for i, r := range l.head.Runs {
		var t trail
		if i == 0 {
			t = l.inherited()
		}
		if from := max(r.From, l.retention.Floor); from < r.To {
			if from > r.From {
				t = trail{}
			}
			t.pieces = append(t.pieces, piece{l, from, r.To})
		}
		for _, b := range l.backups {
			if len(t.pieces) > 0 && t.from() <= b.Start.LSN && b.End.LSN <= t.to() && l.head.History.Contains(b.End) {
				t.backups = append(t.backups, b)
			}
		}
		if t.until = r.Until; t.until.IsZero() && len(t.backups) > 0 { // no commit has been seen
			t.until = t.backups[0].Ended
		}
		trails = append(trails, t)
	}
	return trails
}

// inherited is the parent's trail up to the fork.
func (l *life) inherited() trail {
	if l.parent == nil {
		return trail{}
	}
	fork := l.Parent.Fork
	for _, t := range l.parent.trails() {
		if len(t.pieces) > 0 && t.from() < fork.LSN && fork.LSN <= t.to() && t.history().Contains(fork) {
			return t.upTo(fork.LSN)
		}
	}
	return trail{}
}

// upTo is the trail without what lies after a position.
func (t trail) upTo(end record.LSN) trail {
	short := trail{until: t.until}
	for _, p := range t.pieces {
		if p.to = min(p.to, end); p.from < p.to {
			short.pieces = append(short.pieces, p)
		}
	}
	short.backups = slices.DeleteFunc(slices.Clone(t.backups), func(b backup) bool { return b.End.LSN > end })
	return short
}

func (t trail) from() record.LSN { return t.pieces[0].from }
func (t trail) to() record.LSN   { return t.pieces[len(t.pieces)-1].to }

func (t trail) history() record.History {
	return wal.Through(t.pieces[len(t.pieces)-1].life.head.History, t.to())
}

// segment is the key of the segment that starts at a position.
func (t trail) segment(start record.LSN) string {
	l := t.pieces[0].life
	for _, p := range t.pieces {
		if p.from <= start {
			l = p.life
		}
	}
	return l.folder.segment(wal.SegmentOf(l.head.History, start), l.head.last().To)
}

// usableFrom is the earliest time that a backup can be restored to. None of its commits is later than the archive's.
func (t trail) usableFrom(b backup) time.Time {
	if t.until.Before(b.Ended) {
		return t.until
	}
	return b.Ended
}

// window is for a trail that has a backup.
func (t trail) window() archiver.Window {
	w := archiver.Window{From: t.usableFrom(t.backups[0]), Until: t.until, FromLSN: t.to(), UntilLSN: t.to()}
	for _, b := range t.backups {
		w.FromLSN = min(w.FromLSN, b.End.LSN)
	}
	return w
}

func (l *life) summary() archiver.Life {
	summary := archiver.Life{Life: l.Life, Began: l.Began, Written: l.head.Written, Closed: l.head.Closed, Major: l.Major, Parent: l.Parent}
	for i, t := range l.trails() {
		if summary.Hole = i > 0 && len(t.backups) == 0; len(t.backups) > 0 {
			summary.Windows = append(summary.Windows, t.window())
		}
		for _, b := range t.backups {
			if b.folder == l.folder {
				summary.Backups = append(summary.Backups, b.Backup)
			}
		}
	}
	return summary
}
