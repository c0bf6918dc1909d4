// Package plan owns the forecast of a change: given two revisions, what pgkeel will do to each cluster. It assumes
// that the earlier revision is in force, and knows no live facts.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/source"
)

// Kind is what a Step does.
type Kind string

// The kinds of Step.
const (
	Refused        Kind = "refused"
	Destroy        Kind = "destroy"
	Drop           Kind = "drop" // of something in PostgreSQL or in the bucket
	Orphaned       Kind = "orphaned"
	Hibernate      Kind = "hibernate"
	Restart        Kind = "restart" // of the only instance, so clients wait
	Move           Kind = "volume move"
	Operation      Kind = "operation"
	RollingRestart Kind = "rolling restart"
	Switchover     Kind = "switchover"
	Scale          Kind = "scale"
	Grow           Kind = "volume growth"
	Pause          Kind = "pause"
	Resume         Kind = "resume"
	Create         Kind = "create"
	Reload         Kind = "reload"
	Update         Kind = "update" // nothing that interrupts a client
	Held           Kind = "held"   // the other steps wait
	Warning        Kind = "warning"
)

// Kinds lists them with the gravest first.
var Kinds = []Kind{
	Refused, Destroy, Drop, Orphaned, Hibernate, Restart, Move, Operation, RollingRestart, Switchover, Scale, Grow, Pause, Resume,
	Create, Reload, Update, Held, Warning,
}

// Step is one thing that will happen, and why.
type Step struct {
	Kind   Kind   `json:"kind"`
	Detail string `json:"detail"`
}

// Cluster is a cluster to which something will happen.
type Cluster struct {
	names.Cluster
	Steps []Step `json:"steps"`
}

// Plan is the forecast.
type Plan struct {
	// From and To are commits. To is empty for the work tree.
	From string `json:"from"`
	To   string `json:"to,omitempty"`
	// Refused says that the change brings a fault. Those that were there before do not count.
	Refused bool `json:"refused"`
	// Clusters have the gravest first.
	Clusters []Cluster `json:"clusters"`
	// Fleet are the steps that belong to no one cluster.
	Fleet     []Step `json:"fleet"`
	Unchanged int    `json:"unchanged"`
}

type steps []Step

func (s *steps) add(kind Kind, format string, args ...any) {
	*s = append(*s, Step{kind, fmt.Sprintf(format, args...)})
}

func (s steps) has(kinds ...Kind) bool {
	return slices.ContainsFunc(s, func(step Step) bool { return slices.Contains(kinds, step.Kind) })
}

func (s steps) gravity() int {
	return slices.IndexFunc(Kinds, func(kind Kind) bool { return s.has(kind) })
}

type comparison struct {
	before, after *source.Contents
	bounds        *admit.Bounds
	now           time.Time
}

// Compare forecasts the step from one revision to another. Bounds may be nil.
func Compare(before, after *source.Contents, bounds *admit.Bounds, now time.Time) Plan {
	c := comparison{before, after, bounds, now}
	fleet := steps{}
	for _, problem := range after.Problems {
		if !slices.Contains(before.Problems, problem) {
			fleet.add(Refused, "%s", problem)
		}
	}
	c.flag(&fleet, pause.Everything)
	p := Plan{Clusters: []Cluster{}, Fleet: fleet, Refused: fleet.has(Refused)}
	for _, id := range c.clusters() {
		var s steps
		c.spec(&s, id)
		c.flag(&s, id)
		c.operations(&s, id)
		if len(s) > 0 {
			p.Clusters, p.Refused = append(p.Clusters, Cluster{id, s}), p.Refused || s.has(Refused)
		} else if after.Clusters[id] != nil {
			p.Unchanged++
		}
	}
	slices.SortStableFunc(p.Clusters, func(a, b Cluster) int { return steps(a.Steps).gravity() - steps(b.Steps).gravity() })
	return p
}

func (c comparison) clusters() []names.Cluster {
	all := map[names.Cluster]bool{}
	for _, contents := range []*source.Contents{c.before, c.after} {
		for _, id := range slices.Concat(slices.Collect(maps.Keys(contents.Clusters)), lint.Sorted(contents.Flags), lint.Sorted(contents.Operations)) {
			all[id] = true
		}
	}
	delete(all, pause.Everything)
	return lint.Sorted(all)
}

func (c comparison) spec(s *steps, id names.Cluster) {
	was, is := c.before.Clusters[id], c.after.Clusters[id]
	if is == nil {
		c.removal(s, was)
		return
	}
	var oldFaults []source.Problem
	if was != nil {
		oldFaults = lint.Faults(was, c.bounds)
	}
	if faults := lint.Faults(is, c.bounds); len(faults) > 0 {
		// A change that only piles onto a refused spec will not happen either.
		if !slices.Equal(faults, oldFaults) || is.Cluster != nil && was.Cluster.Digest() != is.Cluster.Digest() {
			for _, fault := range faults {
				s.add(Refused, "%s", fault)
			}
		}
		return
	}
	spec, oldDoubts := is.Cluster.Spec, []string(nil)
	_, wasBroken := c.before.Broken[is.Unit]
	switch {
	case len(oldFaults) > 0, was == nil && wasBroken:
		s.add(Update, "no longer refused; compare with the last good revision to see what changes")
	case was == nil:
		s.add(Create, "%s of %s, %s each%s", instances(*spec.Instances), spec.Postgres.Image, &spec.Storage.Size, firstData(spec.Origin))
		s.drops(inside.Contents{}, spec.Contents)
	case was.Cluster.Digest() == is.Cluster.Digest():
		return
	default:
		for _, fault := range admit.Change(was.Cluster.Spec, spec) {
			s.add(Refused, "%s: %s", is.Unit, fault)
		}
		if s.has(Refused) {
			return
		}
		s.change(was.Cluster, is.Cluster, c.now)
		oldDoubts = lint.Doubts(was.Cluster.Spec)
	}
	for _, doubt := range lint.Doubts(spec) {
		if !slices.Contains(oldDoubts, doubt) {
			s.add(Warning, "%s", doubt)
		}
	}
	if c.paused(c.after, id) != nil {
		s.add(Held, "the cluster is paused, so this waits for the resume")
	}
}

func (c comparison) removal(s *steps, was *source.Declared) {
	if was == nil {
		return
	}
	throwaway := was.Cluster != nil && was.Cluster.Spec.WhenRemoved == api.FateDestroy
	switch problem, broken := c.after.Broken[was.Unit]; {
	case broken:
		s.add(Refused, "it keeps its spec, because %s does not build", problem.File)
	case throwaway && (len(c.after.Problems) > 0 || len(c.after.Clusters) == 0 || c.after.Empty[was.Unit]):
		s.add(Orphaned, "its spec is gone, but a faulty or empty render may be an accident, so whenRemoved: destroy does not apply")
	case throwaway:
		s.add(Destroy, "its spec is gone and said whenRemoved: destroy, so its data is deleted")
	default:
		s.add(Orphaned, "its spec is gone; it keeps running, and keeps its data")
	}
}

func (c comparison) paused(contents *source.Contents, id names.Cluster) *api.Pause {
	var pauses []api.Pause
	for _, target := range []names.Cluster{id, pause.Everything} {
		if flag, ok := contents.Flags[target]; ok {
			pauses = append(pauses, flag.Pause)
		}
	}
	return pause.Strictest(pauses, c.now)
}

func (c comparison) flag(s *steps, target names.Cluster) {
	was, had := c.before.Flags[target]
	is, has := c.after.Flags[target]
	until := ""
	if !is.Until.IsZero() {
		until = ", until " + is.Until.Format(time.RFC3339)
	}
	switch scope := is.ScopeAt(c.now); {
	case had == has && was == is:
	case has && scope == api.ScopeAll:
		s.add(Pause, "no changes and no failover%s", until)
	case has && scope == api.ScopeChanges:
		s.add(Pause, "no changes, but healing goes on%s", until)
	case had && was.ScopeAt(c.now) != "" && c.paused(c.after, target) != nil:
		s.add(Held, "its own flag is gone, but %s still pauses it", pause.File(pause.Everything))
	case had && was.ScopeAt(c.now) != "":
		s.add(Resume, "changes that were committed during the pause now apply")
	case has:
		s.add(Warning, "%s is over already, and pauses nothing", pause.File(target))
	}
}

func (c comparison) operations(s *steps, id names.Cluster) {
	for _, request := range c.after.Operations[id] {
		what := string(request.Action)
		if request.Instance != "" {
			what += " (" + request.Instance + ")"
		}
		switch {
		case slices.ContainsFunc(c.before.Operations[id], func(old api.Request) bool { return old.ID == request.ID }):
		case !c.now.Before(request.Expires):
			s.add(Warning, "operation %s has expired, and will not run", request.Name)
		case request.Action == api.Destroy && c.after.Clusters[id] != nil:
			s.add(Refused, "operation %s cannot destroy a cluster that is still declared", request.Name)
		case request.Action == api.Destroy:
			s.add(Destroy, "operation %s deletes the cluster and its data", request.Name)
		case c.lacks(id, request.Action) != "":
			s.add(Warning, "operation %s will fail: the spec has no %s", request.Name, c.lacks(id, request.Action))
		case request.Action == api.Restore:
			s.add(Operation, "restore to %s, which undoes every later commit, if merged before %s", point(request.Target), request.Expires.Format(time.RFC3339))
		case request.Action == api.Promote:
			s.add(Operation, "%s, which can lose commits, if merged before %s", what, request.Expires.Format(time.RFC3339))
		default:
			s.add(Operation, "%s, if merged before %s", what, request.Expires.Format(time.RFC3339))
		}
	}
}

// lacks names the part of the spec that an action needs, if it is missing.
func (c comparison) lacks(id names.Cluster, action api.Action) string {
	declared := c.after.Clusters[id]
	if declared == nil || declared.Cluster == nil {
		return ""
	}
	switch spec := declared.Cluster.Spec; {
	case (action == api.TakeBackup || action == api.Restore) && spec.Backup == nil:
		return "backup"
	case action == api.Cutover && (spec.Import == nil || spec.Import.Method != origin.Physical):
		return "physical import"
	}
	return ""
}

func instances(n int32) string {
	if n == 1 {
		return "1 instance"
	}
	return fmt.Sprintf("%d instances", n)
}
