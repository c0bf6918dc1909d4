// Package record owns the one document that says who may commit in a cluster, and the arithmetic that makes it safe.
// Controllers change it only by compare-and-swap, and every agent keeps the latest copy on its volume.
package record

import (
	"cmp"
	"fmt"
	"time"
)

// Format is the version of Record as it is stored. A record keeps version 1 until its first Job, so that a release
// which knows no jobs can act on it until then, and no longer.
const Format = 2

// Term numbers the primaries of a cluster. A term has at most one, and it writes on the timeline of the same number.
type Term uint32

// Version orders records.
type Version struct {
	Term   Term   `json:"term"`
	Serial uint64 `json:"serial"`
}

// After says whether v is newer than other.
func (v Version) After(other Version) bool {
	return cmp.Or(cmp.Compare(v.Term, other.Term), cmp.Compare(v.Serial, other.Serial)) > 0
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Term, v.Serial) }

// Record is the state of a cluster that failover rests on. The zero Record is that of a cluster not yet founded.
// It is a value: nothing changes what its slices and pointers lead to.
type Record struct {
	Format int `json:"format"`
	Version
	// SystemID is PostgreSQL's identifier of the data. It is empty until the first primary has run initdb.
	SystemID string  `json:"systemID,omitempty"`
	Lineage  Lineage `json:"lineage,omitzero"`
	// Born says that clients have been let in, which happens once the lineage's commits first have their copies.
	Born bool `json:"born,omitempty"`
	// Open says that the term has no primary yet. Primary then still names the one before.
	Open    bool   `json:"open,omitempty"`
	Primary Member `json:"primary"`
	Quorum
	// Change is the one intent that is in progress.
	Change *Change `json:"change,omitempty"`
	// Failover lasts from the opening of a term until clients are routed to its primary.
	Failover *Failover `json:"failover,omitempty"`
	// Backoff spaces out failovers that follow each other closely.
	Backoff Backoff `json:"backoff,omitzero"`
	Job     *Job    `json:"job,omitempty"`
	Attempt Attempt `json:"attempt,omitzero"`
}

// Exists says whether this is a record at all.
func (r Record) Exists() bool { return r.Term > 0 }

// Next is a copy of the record with the next serial number, to be changed and swapped in.
func (r Record) Next() Record {
	r.Format = max(r.Format, 1)
	r.Serial++
	return r
}

// Leads says whether that member is the primary of the record's term.
func (r Record) Leads(id MemberID) bool { return r.Exists() && !r.Open && r.Primary.ID == id }

// Enforced is the quorum that the primary makes commits wait for.
//
// A fence set of the record must meet every set of members that may hold a commit. So a change that lets more sets
// hold one is in the record before the primary hears of it, and a change that shrinks the fence set is enforced by
// the primary, and proved by a commit, before it enters the record.
func (r Record) Enforced() Quorum {
	switch {
	case r.Changing(RemoveVoter):
		return r.Without(r.Change.Member.ID)
	case r.Changing(RaiseCopies):
		return Quorum{Voters: r.Voters, Copies: r.Copies + 1}
	}
	return r.Quorum
}

// Changing says whether a change of that kind is in progress.
func (r Record) Changing(kind ChangeKind) bool { return r.Change != nil && r.Change.Kind == kind }

// Tightening says whether the primary enforces more than the record may yet rely on.
func (r Record) Tightening() bool { return r.Changing(RemoveVoter) || r.Changing(RaiseCopies) }

// ChangeKind is what a Change does.
type ChangeKind string

// The kinds of change.
const (
	AddVoter    ChangeKind = "addVoter"
	RemoveVoter ChangeKind = "removeVoter"
	RaiseCopies ChangeKind = "raiseCopies"
	LowerCopies ChangeKind = "lowerCopies"
	// GoAlone changes nothing yet. That the primary adopts it shows that it will hear of the swap which follows.
	GoAlone ChangeKind = "goAlone"
	// Bounce asks the primary to restart in place.
	Bounce ChangeKind = "bounce"
	// Handover asks the primary to stop cleanly, so that Member can follow it in the next term.
	Handover ChangeKind = "handover"
)

// Change is an intent, closed once the primary has acted on the version that holds it.
type Change struct {
	Kind   ChangeKind `json:"kind"`
	Member Member     `json:"member,omitzero"`
	// Why and Request belong to a Handover: its cause, and the Operation that asked for it.
	Why     string `json:"why,omitempty"`
	Request string `json:"request,omitempty"`
}

// Failover is a change of primary that is under way, planned or not.
type Failover struct {
	From Member `json:"from"`
	Why  string `json:"why"`
	// Requested is the member that a Handover named, and Request the Operation behind it.
	Requested MemberID `json:"requested,omitempty"`
	Request   string   `json:"request,omitempty"`
	// Began is about when commits stopped, Opened and Chosen when the latest term got that far.
	Began  time.Time `json:"began"`
	Opened time.Time `json:"opened"`
	Chosen time.Time `json:"chosen,omitzero"`
}

// Backoff counts the unplanned failovers that followed each other closely.
type Backoff struct {
	Streak int `json:"streak,omitempty"`
	// Ended is when the last failover, planned or not, was closed.
	Ended time.Time `json:"ended,omitzero"`
}
