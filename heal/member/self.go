// Package member owns what an agent decides. It does no I/O: Self is all that the agent knows, Self.Next is the step
// to take, and Self.Report is what the others get to hear.
package member

import (
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

// VolumeFormat is the version of Volume as it is stored. A volume keeps version 1 until it has a Lineage.
const VolumeFormat = 2

// Volume is what a member keeps on its volume, beside the data.
type Volume struct {
	Format  int             `json:"format"`
	Cluster names.Cluster   `json:"cluster"`
	ID      record.MemberID `json:"id"`
	// Record is the latest one adopted. Its term is the member's promise to help no earlier primary.
	Record   record.Record `json:"record,omitzero"`
	Settings Settings      `json:"settings,omitzero"`
	// Proven is the tuning that PostgreSQL last ran with in full, before Settings changed it.
	Proven   *Tuning `json:"proven,omitempty"`
	Data     Data    `json:"data"`
	SystemID string  `json:"systemID,omitempty"`
	// Lineage is that of the data.
	Lineage record.Lineage `json:"lineage,omitzero"`
	Aside   Aside          `json:"aside,omitzero"`
	// Finished is the last job that the member saw to its end.
	Finished Work `json:"finished,omitzero"`
	// Repaired is when the last rewind or clone ended.
	Repaired time.Time `json:"repaired,omitzero"`
	// Led is the latest term in which this member completed its promotion.
	Led record.Term `json:"led,omitempty"`
}

// Data is the condition of the data directory.
type Data string

// The conditions of a data directory. Only Whole data is sure to hold all that the member ever acknowledged.
const (
	Blank      Data = "blank"
	Whole      Data = "whole"
	Ruined     Data = "ruined"     // a rewind or clone began and has not finished
	Recovering Data = "recovering" // it finished, and PostgreSQL has yet to reach consistency
	Outlived   Data = "outlived"   // of an earlier lineage, and about to be set aside
	Foreign    Data = "foreign"    // not this cluster's: never started, never changed
)

// Self is everything that an agent knows.
type Self struct {
	Volume
	Pod     string
	Address string

	// Offered and OfferedSettings are the newest that any controller has sent.
	Offered         record.Record
	OfferedSettings Settings
	// Controller says that a controller which can act has been heard within the failure timeout.
	Controller bool
	// Peers holds the reports of the members that have been heard within the failure timeout.
	Peers map[record.MemberID]Report
	// Listening is since when a peer that is not in Peers could have been heard.
	Listening time.Time

	Server Server
	// Log is known from the moment the member is fenced until it receives or writes WAL again.
	Log  *Log
	Disk Disk
	// DiskSince is since when it has been in that condition.
	DiskSince time.Time
	Volumes   map[string]Usage
	Local     Local

	// Died says that PostgreSQL exited unasked in this term, and has not served since.
	Died bool
	// starved says that the disk was full at its last exit. Once there is room, it gets to start again.
	starved bool
	// Failures counts the attempts in a row at which the data could not follow the primary.
	Failures int
	// Rest is the time before which PostgreSQL is not started.
	Rest time.Time
	// Calm is when this member learned that the last failover was over.
	Calm time.Time
	// Terminated is when Kubernetes asked the pod to go.
	Terminated time.Time
	// HandedOver is the version whose Handover the member has stopped for.
	HandedOver record.Version
	// Repair is the rewind or clone that is running, or that the data last came by.
	Repair Repair
	// Fetched says that a backup has been tried since the member last followed the primary.
	Fetched bool
	// Progress is the percentage that a running clone has reached.
	Progress int
	// Work is the job that it is at, and Archive what it ships as the primary.
	Work    Work
	Archive Archive
	// Problem is the latest error, and Refusal why the offered parameters were not taken.
	Problem, Refusal string
}

// Log is the WAL on the volume.
type Log struct {
	End record.Position
	// Newest is the newest timeline that has a history file, which need not have a record yet.
	Newest record.Term
}

// Server is PostgreSQL as the agent sees it. It is zero while PostgreSQL is stopped.
type Server struct {
	Running bool
	// Consistent says that it answers queries.
	Consistent bool
	// Writes is the term in which it runs as a primary, and zero in a standby.
	Writes record.Term
	Config Config
	// Hung says that it has stopped answering; Stalled, that a standby gets nowhere although its primary is up.
	Hung, Stalled bool
	// PendingRestart says that a parameter has changed which only a restart applies.
	PendingRestart bool
	// Unassessed says that PendingRestart has not been read since the tuning changed.
	Unassessed bool
	// Short says that it lacks WAL which is not archived yet.
	Short bool
	// Redo is where its latest checkpoint or restartpoint begins.
	Redo record.LSN

	// The rest is a primary's.
	History      record.History
	Standbys     map[record.MemberID]Stream
	Confirmed    record.Version // the latest version under whose quorum it has committed
	Checkpointed record.Version // the version whose Handover it has made a checkpoint for
	Promoted     time.Time
	Committed    time.Time // its first commit under a quorum
	Catalog      *Catalog
}

// Config is the part of PostgreSQL's configuration that the protocol sets.
type Config struct {
	// Upstream is the primary to stream from, if any.
	Upstream Upstream
	// Enforces is the record whose quorum commits wait for. While it is zero they wait for ever.
	Enforces record.Version
	// Open lets clients in.
	Open bool
	// Tuned is the Settings.Changed of the parameters in use, in Unix nanoseconds.
	Tuned int64
	// Hasty says that a failover waits for this standby.
	Hasty bool
	// Awaited has a bit for the ordinal of each standby that logical failover slots wait for.
	Awaited uint16
	Local   Local
}

// Local is what the agent has found out for itself that bears on the configuration.
type Local struct {
	// Room is the size of the disk that the WAL is on.
	Room int64
	// Floors names the limits that are kept as high as the primary runs with them.
	Floors string
	// Unstartable is why the proven tuning is used in place of the one in the settings.
	Unstartable string
}

// Upstream is the primary of one term.
type Upstream struct {
	Address string
	Term    record.Term
}

// Repair is a way to make data that cannot follow the primary fit again.
type Repair string

// The repairs, as they read in "rejoined by ...".
const (
	ByRewind Repair = "pg_rewind"
	ByBackup Repair = "a backup"
	ByClone  Repair = "a clone"
)

// Copies says that the repair brings a whole new copy of the data.
func (r Repair) Copies() bool { return r == ByBackup || r == ByClone }

// Disk is the condition of the volume. The zero value is a sound one.
type Disk string

// What can be wrong with a disk.
const (
	DiskFull    Disk = "full"
	DiskFrozen  Disk = "frozen"
	DiskFailing Disk = "failing"
)

// Broken says that the disk cannot be written to, for a reason that another instance would not share.
func (d Disk) Broken() bool { return d == DiskFrozen || d == DiskFailing }

// Usage is one volume, measured coarsely enough to change seldom.
type Usage struct {
	Size int64 `json:"size"`
	// Used is a percentage.
	Used int  `json:"used"`
	Full bool `json:"full,omitempty"`
	// Fsync is the 99th percentile of recent ones, once there have been enough.
	Fsync time.Duration `json:"fsync,omitempty"`
}

// SlowFsync is the Usage.Fsync that earns a warning.
const SlowFsync = 10 * time.Millisecond
