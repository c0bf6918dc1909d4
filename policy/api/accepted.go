package api

import (
	"time"

	"github.com/pgkeel/pgkeel/policy/bucket"
)

// AcceptedFormat is the version of Accepted as it is stored.
const AcceptedFormat = 1

// Accepted is what sync wants of a cluster. It is stored beside the cluster, so that healing and the undoing of
// drift need neither Git nor the PostgresCluster object.
type Accepted struct {
	Format int `json:"format"`
	// Changed is when anything here last changed. It only grows, so the later of two copies wins.
	Changed time.Time `json:"changed"`
	// Spec is the last good spec, with its defaults filled in.
	Spec Spec `json:"spec"`
	// Pause is the strictest pause in force.
	Pause *Pause `json:"pause,omitempty"`
	// Birth says whether an empty database may be created.
	Birth Birth `json:"birth"`
	// Requests are the Operations that have no result yet, oldest first.
	Requests []Request `json:"requests,omitempty"`
}

// Scope says how much a pause holds.
type Scope string

// The scopes of a pause.
const (
	ScopeAll     Scope = "all"     // hands off: no changes, no failover
	ScopeChanges Scope = "changes" // the spec is frozen, healing goes on
)

// Pause holds pgkeel back from a cluster.
type Pause struct {
	Scope  Scope  `json:"scope"`
	Reason string `json:"reason,omitempty"`
	// Until ends the pause, also while sync is down.
	Until time.Time `json:"until,omitzero"`
}

// ScopeAt is the scope in force at that time, or "" for none. A nil Pause holds nothing.
func (p *Pause) ScopeAt(now time.Time) Scope {
	if p == nil || !p.Until.IsZero() && !now.Before(p.Until) {
		return ""
	}
	return p.Scope
}

// Birth is what sync knows of a cluster's earlier life.
type Birth struct {
	// Allowed is proof that there was none: the status branch was read, and no retained volume was found.
	Allowed bool `json:"allowed,omitempty"`
	// SystemID is the PostgreSQL system identifier that this cluster is known to have had.
	SystemID string `json:"systemID,omitempty"`
	// Bare is proof that no volume of an earlier life is left, so that the cluster may return from its backups.
	Bare bool `json:"bare,omitempty"`
	// Destroyed are the system identifiers of the earlier lives that were destroyed on purpose, and do not return.
	Destroyed []string `json:"destroyed,omitempty"`
	// Obstacle says why birth is not allowed, as a clause for people.
	Obstacle string `json:"obstacle,omitempty"`
}

// Action is what an Operation does.
type Action string

// The actions.
const (
	Switchover Action = "switchover" // move the primary to another instance
	Restart    Action = "restart"    // restart one instance, or all in turn
	Rebuild    Action = "rebuild"    // give one instance a new volume
	TakeBackup Action = "backup"     // take a base backup now
	Cutover    Action = "cutover"    // end a physical import, and serve
	Restore    Action = "restore"    // take the data back to an earlier point
	Promote    Action = "promote"    // go on without members that may hold the last commits
	Destroy    Action = "destroy"    // delete the cluster and its data; sync does this itself
)

// NeedsToken says whether the action can lose data, and so must quote the token in the cluster's status file.
func (a Action) NeedsToken() bool { return a == Restore || a == Promote || a == Destroy }

// Request is an Operation on its way to heal.
type Request struct {
	// ID is the same whenever the same Operation is read again, so that it runs once.
	ID string `json:"id"`
	// Name is the Operation's name, for people.
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Instance is the pod to act on or to move to. Empty leaves the choice to heal.
	Instance string    `json:"instance,omitempty"`
	Expires  time.Time `json:"expires"`
	// Since is when sync first saw the Operation. A restart or rebuild concerns the pods and claims that are older.
	Since time.Time `json:"since,omitzero"`
	// PoweredOff are the pods that a promote goes on without.
	PoweredOff []string `json:"poweredOff,omitempty"`
	// Target is the point that a restore goes back to.
	Target bucket.Target `json:"target,omitzero"`
	// Token is what the Operation quotes from the status file. sync has checked it before heal sees the Request.
	Token string `json:"token,omitempty"`
}
