// Package lint owns the offline verdict on one revision: what the controller would refuse, and what it would
// take although it looks like a slip.
package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/policy/window"
	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/render/source"
)

// openings is how many times of each schedule are shown: enough to tell daily from monthly.
const openings = 3

// Result is the verdict.
type Result struct {
	Valid bool `json:"valid"`
	// Clusters are the good ones.
	Clusters []Cluster `json:"clusters"`
	Problems []Finding `json:"problems"`
	Warnings []Finding `json:"warnings"`
}

// Cluster is a good spec.
type Cluster struct {
	names.Cluster
	Windows []Window `json:"windows,omitempty"`
	// Backups and Verifications are the next times of each, in their own zone.
	Backups       []time.Time `json:"backups,omitempty"`
	Verifications []time.Time `json:"verifications,omitempty"`
}

// Window is a maintenance window with the next times that it opens, in its own zone.
type Window struct {
	Name string `json:"name"`
	api.Window
	Next []time.Time `json:"next"`
}

// Finding is a remark on a file.
type Finding struct {
	// File is empty where the remark names its subject itself.
	File    string        `json:"file,omitempty"`
	Cluster names.Cluster `json:"cluster,omitzero"`
	Message string        `json:"message"`
}

// Check judges what a revision declares. Bounds may be nil.
func Check(contents *source.Contents, bounds *admit.Bounds, now time.Time) Result {
	r := Result{Clusters: []Cluster{}, Problems: []Finding{}, Warnings: []Finding{}}
	for _, problem := range contents.Problems {
		r.Problems = append(r.Problems, Finding{File: problem.File, Message: problem.Message})
	}
	for _, id := range Sorted(contents.Clusters) {
		declared := contents.Clusters[id]
		faults := Faults(declared, bounds)
		for _, fault := range faults {
			r.Problems = append(r.Problems, Finding{fault.File, id, fault.Message})
		}
		if len(faults) > 0 {
			continue
		}
		spec := declared.Cluster.Spec
		backups, verifications := window.Backups(spec.Backup), window.Verifications(spec.Backup)
		r.Clusters = append(r.Clusters, Cluster{id, windows(spec, now), upcoming(backups.Next, now), upcoming(verifications.Next, now)})
		for _, doubt := range Doubts(spec) {
			r.Warnings = append(r.Warnings, Finding{declared.Unit, id, doubt})
		}
	}
	r.Warnings = append(r.Warnings, clashes(contents, r.Clusters)...)
	r.Warnings = append(r.Warnings, strays(contents, now)...)
	r.Valid = len(r.Problems) == 0
	return r
}

// Sorted lists the clusters that a map speaks of, by namespace and name.
func Sorted[V any](byCluster map[names.Cluster]V) []names.Cluster {
	return slices.SortedFunc(maps.Keys(byCluster), func(a, b names.Cluster) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// Faults are the reasons to refuse a spec, whatever came before it.
func Faults(declared *source.Declared, bounds *admit.Bounds) []source.Problem {
	if declared.Cluster == nil || bounds == nil {
		return declared.Problems
	}
	var faults []source.Problem
	for _, fault := range bounds.Check(declared.Cluster) {
		faults = append(faults, source.Problem{File: declared.Unit, Message: fault.Error()})
	}
	return faults
}

// Unlisted finds the references that the kustomize configuration has no line for.
func Unlisted(contents *source.Contents, listed []scaffold.Reference) []Finding {
	var found []Finding
	for _, id := range Sorted(contents.Clusters) {
		declared := contents.Clusters[id]
		if declared.Cluster == nil {
			continue
		}
		for _, reference := range scaffold.References(declared.Cluster.Spec) {
			if !slices.Contains(listed, reference) {
				found = append(found, Finding{declared.Unit, id, fmt.Sprintf("%s: kustomize would put no generated name here; run pgkeel init to add it to %s",
					strings.ReplaceAll(reference.Path, "/", "."), scaffold.FieldsFile)})
			}
		}
	}
	return found
}

func windows(spec api.Spec, now time.Time) []Window {
	var all []Window
	for _, name := range slices.Sorted(maps.Keys(spec.Maintenance)) {
		if opening, err := window.Parse(spec.Maintenance[name]); err == nil { // as in every admitted spec
			all = append(all, Window{name, spec.Maintenance[name], upcoming(opening, now)})
		}
	}
	return all
}

func upcoming(after func(time.Time) time.Time, now time.Time) []time.Time {
	var times []time.Time
	for next := after(now); len(times) < openings && !next.IsZero(); next = after(next) {
		times = append(times, next)
	}
	return times
}

// strays are the flags and Operations that seem to have no cluster. That may be right: an orphan has no spec,
// and neither has a cluster that another tool applied.
func strays(contents *source.Contents, now time.Time) []Finding {
	var declared []string
	for _, id := range Sorted(contents.Clusters) {
		declared = append(declared, id.String())
	}
	var found []Finding
	note := func(what string, id names.Cluster) {
		if id != pause.Everything && contents.Clusters[id] == nil && len(contents.Broken) == 0 {
			found = append(found, Finding{Message: fmt.Sprintf("%s: no spec declares %s%s", what, id, admit.Suggest(id.String(), declared))})
		}
	}
	for _, id := range Sorted(contents.Flags) {
		note(pause.File(id), id)
	}
	for _, id := range Sorted(contents.Operations) {
		for _, request := range contents.Operations[id] {
			if request.Action != api.Destroy && now.Before(request.Expires) {
				note("operation "+request.Name, id)
			}
		}
	}
	return found
}
