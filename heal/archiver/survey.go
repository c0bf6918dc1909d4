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

// Latest is the last life that can be restored, among those that have none of the given system identifiers.
// If they are all Unrestorable, it is the last of them.
func (s Survey) Latest(except ...string) (latest Life, past Past) {
	for _, life := range slices.Backward(s.Lives) {
		switch {
		case slices.Contains(except, life.SystemID):
		case len(life.Windows) > 0:
			return life, Restorable
		case past == NoPast:
			latest, past = life, Unrestorable
		}
	}
	return latest, past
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
