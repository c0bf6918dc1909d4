package client

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Goal is what Wait waits for.
type Goal struct {
	Revision string
	// Clusters narrows it to those named, and Since to what has changed after that revision.
	Clusters []string
	Since    string
}

// Arrival is how a commit has fared.
type Arrival struct {
	Revision string `json:"revision"`
	Outcome
}

// Wait blocks until what a commit declares is in force, or is refused. It compares contents, not revisions, so the
// controller need not answer a commit that changes nothing, nor ever have seen this one.
func (f *Fleet) Wait(ctx context.Context, goal Goal, w Watch) (Arrival, error) {
	if err := f.needPath(); err != nil {
		return Arrival{}, err
	}
	if err := f.connect(ctx); err != nil {
		return Arrival{}, err
	}
	waiter := waiter{Fleet: f, goal: goal}
	outcome, err := f.await(ctx, w, waiter.judge)
	return Arrival{cmp.Or(waiter.commit, goal.Revision), outcome}, err
}

// waiter keeps what has been read of the source branch between polls.
type waiter struct {
	*Fleet
	goal        Goal
	commit, tip string
	race        race
	// since is nil without Goal.Since.
	since *source.Contents
}

func (w *waiter) judge(ctx context.Context, a answer) ([]Verdict, error) {
	// The source is fetched after the status, so it holds every revision that the status speaks of.
	if err := w.follow(ctx); err != nil {
		return nil, err
	}
	r := w.race
	r.now = time.Now()
	ids, err := pick(w.goal.Clusters, r.clusters(a))
	if err != nil && len(r.want.Broken) == 0 {
		return nil, err
	}
	var verdicts []Verdict
	// A cluster that is named and cannot be found may be in a unit that is broken.
	lost := err != nil || slices.ContainsFunc(ids, func(id names.Cluster) bool { return r.want.Clusters[id] == nil })
	for _, problem := range r.want.Problems {
		if (len(w.goal.Clusters) == 0 || lost) && (w.since == nil || !slices.Contains(w.since.Problems, problem)) {
			verdicts = append(verdicts, Verdict{State: Failed, Detail: "refused: " + problem.Error()})
		}
	}
	if len(verdicts) == 0 && err != nil {
		return nil, err
	}
	for _, id := range ids {
		if w.since == nil || !reflect.DeepEqual(says(w.since, id), says(r.want, id)) {
			verdicts = append(verdicts, r.judge(id, a)...)
		}
	}
	if outcomeOf(verdicts).State == Pending {
		verdicts = append(w.obstacles(a), verdicts...)
	}
	return verdicts, nil
}

// obstacles are the controller's complaints about the source branch as a whole, which only it can know of. One that
// names the tip, such as for its signature, is final.
func (w *waiter) obstacles(a answer) []Verdict {
	var verdicts []Verdict
	for _, problem := range a.Reported {
		if strings.HasPrefix(problem, w.source.Name+": commit "+w.race.tip) {
			verdicts = append(verdicts, Verdict{State: Failed, Detail: "refused: " + problem})
		} else if strings.HasPrefix(problem, "reading "+w.source.Name+": ") {
			verdicts = append(verdicts, Verdict{State: Pending, Detail: "pgkeel last had trouble " + problem})
		}
	}
	return verdicts
}

// says is all that a revision has to say about a cluster.
func says(c *source.Contents, id names.Cluster) []any {
	var faults []source.Problem
	if declared := c.Clusters[id]; declared != nil {
		faults = declared.Problems
	}
	return []any{digest(c, id), faults, c.Operations[id], c.Flags[id], c.Flags[pause.Everything]}
}

// follow reads the commit, once, and the tip of the source branch whenever that has moved.
func (w *waiter) follow(ctx context.Context) error {
	tip, err := w.sourceTip(ctx)
	if err != nil || tip == w.tip {
		return err
	}
	if w.commit == "" {
		if w.commit, err = w.repository.Resolve(ctx, w.goal.Revision); err != nil {
			return err
		}
	}
	later, err := w.repository.Since(ctx, w.commit, tip)
	if err != nil {
		return err
	} else if len(later) == 0 && w.tip == "" {
		return fmt.Errorf("%s is not on the server's branch %s; push or merge it first", status.Short(w.commit), w.source.Name)
	}
	if w.tip == "" {
		if err := w.begin(ctx); err != nil {
			return err
		}
	}
	latest := w.race.want
	if tip != w.commit {
		if latest, err = w.contents(ctx, tip); err != nil {
			return err
		}
	}
	w.tip, w.race.tip, w.race.latest, w.race.later = tip, status.Short(tip), latest, append(later, tip)
	return nil
}

func (w *waiter) begin(ctx context.Context) (err error) {
	if w.race.want, err = w.contents(ctx, w.commit); err != nil {
		return err
	}
	base := w.goal.Since
	if base == "" && len(w.race.want.Operations) == 0 {
		return nil
	} else if base == "" {
		base = w.commit + "^"
	}
	if base, err = w.repository.Resolve(ctx, base); err != nil && w.goal.Since == "" {
		return nil // a first commit, or a shallow clone
	} else if err != nil {
		return err
	}
	if w.race.before, err = w.contents(ctx, base); w.goal.Since != "" {
		w.since = w.race.before
	}
	return err
}

// clusters are those that the commit or the status branch speaks of.
func (r race) clusters(a answer) []names.Cluster {
	all := map[names.Cluster]bool{}
	for _, ids := range [][]names.Cluster{a.clusters(), lint.Sorted(r.want.Clusters), lint.Sorted(r.want.Flags), lint.Sorted(r.want.Operations)} {
		for _, id := range ids {
			all[id] = true
		}
	}
	delete(all, pause.Everything)
	return lint.Sorted(all)
}
