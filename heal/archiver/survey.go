package archiver

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// Survey is what a bucket holds under one cluster's name.
type Survey struct {
	// Lives are in the order in which they began.
	Lives []Life `json:"lives"`
}

// Life is what a bucket holds of one life.
type Life struct {
	bucket.Life
	Began time.Time `json:"began"`
	// Written is when a running primary last wrote to it, and Closed says that a restore in place has ended it.
	Written time.Time `json:"written,omitzero"`
	Closed  bool      `json:"closed,omitempty"`
	// Major is PostgreSQL's version.
	Major  int     `json:"major"`
	Parent *Parent `json:"parent,omitempty"`
	// Windows are what can be restored, oldest first. A hole in the WAL parts one from the next.
	Windows []Window `json:"windows,omitempty"`
	// Hole says that WAL is missing after the last window, so that the archive's end cannot be restored.
	Hole bool `json:"hole,omitempty"`
	// Backups are the life's own complete ones, oldest first.
	Backups []Backup `json:"backups,omitempty"`
}

// Parent is the life that another was restored from, and the last position that the two share.
type Parent struct {
	Life bucket.Life     `json:"life"`
	Fork record.Position `json:"fork"`
}

// Window is a stretch in which every point can be restored. It may begin in an ancestor.
type Window struct {
	From     time.Time  `json:"from"`
	Until    time.Time  `json:"until"`
	FromLSN  record.LSN `json:"fromLSN"`
	UntilLSN record.LSN `json:"untilLSN"`
}

// Backup is one base backup.
type Backup struct {
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	// Start and End bound the WAL without which it is not consistent.
	Start record.Position `json:"start"`
	End   record.Position `json:"end"`
	// Size is that of the data, and Stored what it takes in the bucket, both in bytes.
	Size   int64 `json:"size"`
	Stored int64 `json:"stored"`
}

// Find gives a life by its name.
func (s Survey) Find(life bucket.Life) (Life, bool) {
	i := slices.IndexFunc(s.Lives, func(l Life) bool { return l.Life == life })
	if i < 0 {
		return Life{}, false
	}
	return s.Lives[i], true
}

// Past is what a bucket says about the earlier lives of a name.
type Past int

const (
	// NoPast is proof that there was none.
	NoPast Past = iota
	// Unrestorable says that there were some, of which none has a complete backup.
	Unrestorable
	// Restorable says that one can be restored.
	Restorable
)

// Latest is the life that ran last of those that can be restored and have none of the given system identifiers.
// If they are all Unrestorable, it is one of them.
func (s Survey) Latest(except ...string) (Life, Past) {
	all := slices.DeleteFunc(slices.Clone(s.Lives), func(l Life) bool { return slices.Contains(except, l.SystemID) })
	restorable := slices.DeleteFunc(slices.Clone(all), func(l Life) bool { return len(l.Windows) == 0 })
	switch {
	case len(restorable) > 0:
		return Survey{restorable}.At(time.Time{}), Restorable
	case len(all) > 0:
		return Survey{all}.At(time.Time{}), Unrestorable
	}
	return Life{}, NoPast
}

// Overlap is for how long a life may seem to go on after another has taken its place: a deposed primary may still
// write, and clocks differ. One that goes on for longer runs in another installation, as beside a recovery drill.
const Overlap = 5 * time.Minute

// At is the life that ran at a time, or last before it. The zero time stands for the end. Of two that ran side by
// side it is the one that was there first. The survey must hold a life.
func (s Survey) At(at time.Time) Life {
	lives := slices.Clone(s.Lives)
	for i, l := range lives {
		if newest := lives[len(lives)-1].Began; l.Closed && l.Written.After(newest) && i < len(lives)-1 {
			lives[i].Written = newest // it has a successor, whenever it learned of that
		}
	}
	lives = slices.DeleteFunc(lives, func(l Life) bool { return !at.IsZero() && l.Began.After(at) })
	if len(lives) == 0 {
		return s.Lives[0]
	}
	var last time.Time
	for _, l := range lives {
		if l.seen().After(last) {
			last = l.seen()
		}
	}
	if !at.IsZero() && at.Before(last) {
		last = at
	}
	ended := func(l Life) bool { return last.Sub(l.seen()) > Overlap }
	chosen := heir(lives)
	if ended(chosen) {
		chosen = heir(slices.DeleteFunc(lives, ended))
	}
	chosen, _ = s.Find(chosen.Life)
	return chosen
}

// heir follows the lives from the first, to each one that took the place of the one before.
func heir(lives []Life) Life {
	heir := lives[0]
	for _, l := range lives[1:] {
		if heir.seen().Sub(l.Began) <= Overlap {
			heir = l
		}
	}
	return heir
}

// seen is the last moment at which the life is known to have run.
func (l Life) seen() time.Time {
	if l.Written.Before(l.Began) {
		return l.Began
	}
	return l.Written
}

// LastBackup is when the life's latest complete backup ended, or zero.
func (l Life) LastBackup() time.Time {
	if len(l.Backups) == 0 {
		return time.Time{}
	}
	return l.Backups[len(l.Backups)-1].Ended
}

// Window is the latest of Windows, or zero.
func (l Life) Window() Window {
	if len(l.Windows) == 0 {
		return Window{}
	}
	return l.Windows[len(l.Windows)-1]
}
