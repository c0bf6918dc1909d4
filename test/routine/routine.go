// Package routine owns the scenarios of a database's long life: rebuilds, storage, accidents and every change of the
// spec. Each has a small cluster of its own under a writing client, and must end with every acknowledged row on every
// instance and with status commits that say what happened.
package routine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/test/rig"
)

// Majors are the versions of PostgreSQL whose images the rig must load.
var Majors = []int{17, 18}

// Scenario is one named case.
type Scenario struct {
	Name string
	// Alone says that it disturbs the namespace or the release, so that nothing may run beside it on its site.
	Alone bool
	// WholeLab says that it disturbs nodes, and so other sites too.
	WholeLab bool
	// Quick has the end-to-end tests play it.
	Quick bool

	// images are those of the lab's that it needs beyond Majors.
	images []string
	// spec is how its cluster differs from baseSpec.
	spec string
	// prepare runs before the cluster is declared, and play once it is healthy.
	prepare, play func(*scene)
}

var catalogue []Scenario

// register adds a file's scenarios to the catalogue.
func register(scenarios []Scenario) bool {
	catalogue = append(catalogue, scenarios...)
	return true
}

// Catalogue lists every scenario.
func Catalogue() []Scenario { return slices.Clone(catalogue) }

// Solitary says that nothing may run beside the scenario.
func (s Scenario) Solitary() bool { return s.Alone || s.WholeLab }

// Choose picks scenarios by a list of names with commas between them. An empty list picks all.
func Choose(list string) ([]Scenario, error) {
	return rig.Choose(list, Catalogue(), func(s Scenario) string { return s.Name })
}

// Result is how a scenario went.
type Result struct {
	Scenario, Cluster string
	Took              time.Duration
	// Rows is how many acknowledged rows were found on every instance.
	Rows int
	// Notes are what was measured or killed on the way.
	Notes []string
	Err   error
}

func (r Result) String() string {
	line := fmt.Sprintf("%-24s %5.1f s  ", r.Scenario, r.Took.Seconds())
	if r.Err != nil {
		line += "FAILED: " + rig.Brief(r.Err)
	} else {
		line += fmt.Sprintf("ok, %d rows", r.Rows)
	}
	for _, note := range r.Notes {
		line += "; " + note
	}
	return line
}

// Suite runs scenarios on a rig.
type Suite struct {
	Rig *rig.Rig
	// Kill has a leading controller or an agent killed in the middle of changes.
	Kill bool
	// Seed decides which, and when.
	Seed uint64
	// From is the commit whose build the upgrade starts from, by default rig.LastRelease.
	From string
	// Fixtures, if set, is the folder in which the upgrade saves what that build has stored.
	Fixtures string

	killing sync.Mutex
}

// Run plays that many scenarios side by side, and then those that need the lab alone.
func (su *Suite) Run(ctx context.Context, scenarios []Scenario, abreast int, report func(Result)) {
	var reporting sync.Mutex
	round := func(alone bool, limit int) {
		var running errgroup.Group
		running.SetLimit(limit)
		for _, scenario := range scenarios {
			if scenario.Solitary() != alone {
				continue
			}
			running.Go(func() error {
				if ctx.Err() == nil {
					result := su.Play(ctx, scenario)
					reporting.Lock()
					defer reporting.Unlock()
					report(result)
				}
				return nil
			})
		}
		_ = running.Wait() // failures are in the results
	}
	round(false, abreast)
	round(true, 1)
}

// Play creates a cluster, plays the scenario on it, and destroys it. After a failure it hibernates the cluster
// instead, so that its volumes can be looked at.
func (su *Suite) Play(ctx context.Context, scenario Scenario) Result {
	begun := time.Now()
	// The status branch remembers every name, and an earlier run may have left this scenario's cluster behind.
	name := scenario.Name + "-" + strconv.FormatInt(begun.Unix()%(36*36*36), 36)
	s := su.scene(ctx, name, rand.New(rand.NewPCG(su.Seed, uint64(slices.IndexFunc(catalogue, scenario.is)))))
	for _, tag := range scenario.images {
		s.Do(func() error { return su.Rig.LoadImage(ctx, tag) })
	}
	s.amend(scenario.spec)
	if scenario.prepare != nil {
		scenario.prepare(s)
	}
	if s.create(); s.Err == nil {
		scenario.play(s)
	}
	rows := s.end()
	return Result{Scenario: scenario.Name, Cluster: name, Took: time.Since(begun), Rows: rows, Notes: s.notes, Err: s.Err}
}

func (su *Suite) scene(ctx context.Context, name string, dice *rand.Rand) *scene {
	s := &scene{Scene: rig.Scene{Ctx: ctx, Rig: su.Rig, Cluster: su.Rig.Cluster(name, 0)}, suite: su, spec: []byte("{}"), dice: dice}
	s.amend(baseSpec)
	return s
}

// end returns how many rows the cluster had when it was destroyed.
func (s *scene) end() (rows int) {
	rows = s.finish()
	s.expectNoLeak()
	s.destroy()
	s.Explain()
	if s.Err != nil {
		s.abandon()
	}
	s.Lift()
	return rows
}

func (s Scenario) is(other Scenario) bool { return s.Name == other.Name }

// abandon frees the processors of a cluster whose scenario has failed.
func (s *scene) abandon() {
	failure := s.Err
	s.Err, s.Ctx = nil, context.WithoutCancel(s.Ctx)
	s.amend("instances: 0")
	s.push("Hibernate")
	s.Err = errors.Join(failure, s.Err)
}
