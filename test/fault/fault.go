// Package fault owns the catalogue of what can go wrong, what pgkeel must do about each, and the running of trials.
// Whatever the fault, the cluster must end healthy with every acknowledged row on every instance.
package fault

import (
	"slices"

	"github.com/pgkeel/pgkeel/test/rig"
)

// Fault is one named mishap.
type Fault struct {
	Name   string
	Scope  Scope
	Expect Outcome
	// Sizes are the numbers of instances at which it applies. Nil is any.
	Sizes func(instances int) bool
	// Backups says whether it needs a cluster with them, or one without.
	Backups Need

	// inject strikes. What it leaves in force is held until the outcome shows, and is then lifted.
	inject func(*scene)
}

// Need is what a fault asks of a cluster's backups.
type Need int

// The needs.
const (
	Either Need = iota
	With
	Without
)

// Fits says whether the fault applies to a cluster of that shape.
func (f Fault) Fits(shape rig.Shape) bool {
	return (f.Sizes == nil || f.Sizes(shape.Instances)) && (f.Backups == Either || (f.Backups == With) == shape.Backups)
}

func atLeast(n int) func(int) bool { return func(instances int) bool { return instances >= n } }

func exactly(n int) func(int) bool { return func(instances int) bool { return instances == n } }

// Scope is how far a fault reaches, and so what may run beside it.
type Scope int

// The scopes.
const (
	OneCluster Scope = iota // other clusters may have their own faults meanwhile
	Network                 // likewise, but none of this scope: the lab lifts all blocks at once
	WholeLab                // nodes, controllers or the API server: it runs alone
)

// Outcome is what a cluster must do while a fault is held.
type Outcome string

// The outcomes.
const (
	// Moves: another instance becomes the primary and commits. For a single instance it is the same as Recovers.
	Moves Outcome = "moves"
	// Stays: commits go on, and no new term begins, then or later.
	Stays Outcome = "stays"
	// Commits: commits resume, on whichever instance.
	Commits Outcome = "commits"
	// Waits: nothing is promoted and nothing commits, and Health names an instance that is missing.
	Waits Outcome = "waits"
	// Recovers: nothing is asked until the fault is lifted.
	Recovers Outcome = "recovers"
)

// Choose picks faults by a list of names with commas between them. An empty list picks all.
func Choose(list string) ([]Fault, error) {
	return rig.Choose(list, Catalogue(), func(f Fault) string { return f.Name })
}

// Catalogue lists every fault.
func Catalogue() []Fault {
	return slices.Concat(processFaults, standbyFaults, networkFaults, volumeFaults, nodeFaults, controlFaults, changeFaults)
}
