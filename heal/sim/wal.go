package sim

import (
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
)

// entry is one WAL record, and so the log that ends with it. Entries are told apart by identity, never by position,
// so that the checks do not rest on the arithmetic that they check.
type entry struct {
	record.Position
	previous *entry
}

// upTo is the part of the log that ends at or before that LSN.
func (e *entry) upTo(lsn record.LSN) *entry {
	for e != nil && e.LSN > lsn {
		e = e.previous
	}
	return e
}

func (e *entry) holds(other *entry) bool { return e.upTo(other.LSN) == other }

func (e *entry) history() record.History {
	history := record.History{Timeline: e.Timeline}
	for ; e.previous != nil; e = e.previous {
		if e.previous.Timeline != e.Timeline {
			history.Forks = append(history.Forks, e.previous.Position)
		}
	}
	slices.Reverse(history.Forks)
	return history
}

// volume is what outlives a pod.
type volume struct {
	pod    string
	stored member.Volume
	log    *entry
	// staged is the log that a restore has left beside the data.
	staged *entry
	// newest is the newest timeline with a history file.
	newest record.Term
	disk   member.Disk
	// stranded says that the WAL which the data needs next is gone from the primary.
	stranded bool
	// destroyed says that its data is lost, and unusable that it will never hold any again.
	destroyed, unusable bool
}

func (v *volume) append(timeline record.Term, size record.LSN) *entry {
	v.log = &entry{Position: record.Position{Timeline: timeline, LSN: v.log.LSN + size}, previous: v.log}
	return v.log
}
