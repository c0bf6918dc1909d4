package decide

import (
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// Action is one write to Kubernetes: a Swap, Route, Scale, Label, Try, Restart or Discard.
type Action interface{ action() }

// Swap replaces the record, provided that it is still the one in the View.
type Swap struct {
	Record record.Record
	Why    string
	// Event and Result, if set, are stored in the same write.
	Event  *api.Event
	Result *api.Result
}

// Route points the read-write Service at a pod, provided that it still leads where the View says.
type Route struct {
	Term record.Term
	Pod  string
}

// Scale sets the StatefulSet's replicas.
type Scale struct{ Replicas int }

// Label sets a pod's role, or takes it out of the read Services.
type Label struct{ Pod, Role string }

// Try runs the spec's image beside the one that the pod has.
type Try struct{ Pod string }

// Restart deletes a pod, so that the StatefulSet makes it anew.
type Restart struct{ Pod, Why string }

// Discard gives up a pod and its claims. The volumes are retained until the new ones hold everything.
type Discard struct {
	Pod, Why string
	// Force does not wait for the pod's node to confirm that it has stopped.
	Force bool
}

func (Swap) action()    {}
func (Route) action()   {}
func (Scale) action()   {}
func (Label) action()   {}
func (Try) action()     {}
func (Restart) action() {}
func (Discard) action() {}

// rule gives an action, or nil if it has nothing to do.
type rule func(View) Action

// Next is the most urgent action, or nil.
func Next(v View) Action {
	// A pause stops new failovers, never one under way; nor a restore that has closed the cluster to clients.
	closed := !v.Record.Born && v.Record.Lineage.Predecessor != ""
	handsOff := v.paused() == api.ScopeAll && v.Record.Failover == nil && !closed
	switch {
	case v.stale():
		return first(v, restore, force, scale)
	case v.instances() == 0:
		return first(v, scale)
	case !v.Record.Exists():
		return first(v, scale, found, cutOver, stage, replaceBroken)
	case handsOff:
		return first(v, route, endBackup, label)
	case v.Record.Open:
		return first(v, choose, force, sow, stage, scale, label, replaceBroken)
	}
	return first(v,
		suspect, route, conclude, // failover.go
		found, christen, // birth.go
		sow, stage, cutOver, // lineage.go
		force, settle, // operations.go
		changeQuorum,                          // voters.go
		bounce, handOver, replaceBroken, roll, // rollout.go and handover.go
		scale, label, discard, // pods.go
		endBackup, backUp, // backups.go
	)
}

func first(v View, rules ...rule) Action {
	for _, rule := range rules {
		if action := rule(v); action != nil {
			return action
		}
	}
	return nil
}
