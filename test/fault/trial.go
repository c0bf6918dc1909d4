package fault

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

// Stage is some clusters with clients writing to them from everywhere.
type Stage struct {
	rig      *rig.Rig
	subjects []*Subject
	network  sync.Mutex
}

// Subject is one cluster, as it was last declared, and its clients.
type Subject struct {
	*rig.Clients
	Shape rig.Shape
}

// Set pushes a parameter, and does not wait.
func (s *Subject) Set(ctx context.Context, r *rig.Rig, parameter, value string) error {
	if s.Shape.Parameters == nil {
		s.Shape.Parameters = map[string]string{}
	}
	s.Shape.Parameters[parameter] = value
	_, err := r.Declare(ctx, s.Shape)
	return err
}

// NewStage takes clusters that exist, with the writers that they have.
func NewStage(r *rig.Rig, subjects ...*Subject) *Stage { return &Stage{rig: r, subjects: subjects} }

// Trial is one fault in one cluster.
type Trial struct {
	Fault Fault
	// Subject is the cluster's place among the stage's shapes.
	Subject int
	// Seed decides the choices that the fault makes, such as which standby and how long.
	Seed uint64
}

// Result is how a trial went.
type Result struct {
	Trial
	Cluster  string
	From, To string // the primary before and after
	Took     time.Duration
	// Err is nil if the cluster did all that was expected.
	Err error
	// Stuck says that some cluster did not end healthy with all its rows, so that further trials are pointless.
	Stuck bool
}

func (r Result) String() string {
	line := fmt.Sprintf("%-26s %-8s %-9s %5.1f s  ", r.Fault.Name, r.Cluster, r.Fault.Expect, r.Took.Seconds())
	switch {
	case r.Err != nil:
		return line + "FAILED: " + rig.Brief(r.Err)
	case r.From != r.To:
		return line + "ok, " + r.From + " -> " + r.To
	}
	return line + "ok"
}

// Prepare declares the clusters and starts their writers, which end with ctx or Finish.
func Prepare(ctx context.Context, r *rig.Rig, shapes ...rig.Shape) (*Stage, error) {
	stage := NewStage(r)
	for _, shape := range shapes {
		var err error
		if shape.Backups {
			shape.Gate, err = r.OpenGate(ctx, false)
			err = errors.Join(err, r.GiveStoreKeys(ctx))
		}
		if err != nil {
			return nil, err
		}
		if _, err := r.Declare(ctx, shape); err != nil {
			return nil, err
		}
		stage.subjects = append(stage.subjects, &Subject{Shape: shape})
	}
	for _, subject := range stage.subjects {
		var err error
		if subject.Clients, err = r.Cluster(subject.Shape.Name, subject.Shape.Instances).Clients(ctx); err != nil {
			return nil, err
		}
		if err := subject.WriteEverywhere(ctx); err != nil {
			return nil, err
		}
	}
	return stage, nil
}

// Try injects a fault, holds it until the expected outcome shows, lifts it, and waits for all to be well again.
func (st *Stage) Try(ctx context.Context, trial Trial) Result {
	subject := st.subjects[trial.Subject]
	s := &scene{
		Scene:   rig.Scene{Ctx: ctx, Rig: st.rig, Clients: subject.Clients, Cluster: subject.Cluster},
		subject: subject, dice: rand.New(rand.NewPCG(trial.Seed, 0)),
	}
	result := Result{Trial: trial, Cluster: s.Cluster.Name}

	s.Do(func() error { return s.Cluster.AwaitRested(ctx) })
	if s.look(); s.Err != nil {
		result.Err, result.Stuck = s.Err, true
		return result
	}
	before, begun := s.View, st.play(s, trial.Fault)
	after, stuck := st.settle(ctx, trial)
	result.From, result.To, result.Took = before.Primary.Name, after.Primary.Name, time.Since(begun)
	if stuck == nil && s.Err == nil && trial.Fault.Expect == Stays {
		s.ExpectSameTerm(after.Health)
		s.Explain()
	}
	if stuck == nil && trial.Fault.Scope != WholeLab {
		stuck = st.renew(ctx, subject.Clients, before, after)
	}
	result.Err, result.Stuck = errors.Join(s.Err, stuck), stuck != nil
	return result
}

// play returns when the fault began, which may have been after a wait for the network.
func (st *Stage) play(s *scene, fault Fault) time.Time {
	if fault.Scope == Network {
		st.network.Lock()
		defer st.network.Unlock()
	}
	begun := time.Now()
	fault.inject(s)
	s.expect(fault.Expect)
	s.Explain() // while the fault is still in force
	s.Lift()
	return begun
}

// renew replaces the pods whose containers a trial killed, and not for the first time. The kubelet doubles its delay
// with each restart, and would soon make trials take minutes. It is no help to pgkeel: the cluster has healed by now.
func (st *Stage) renew(ctx context.Context, clients *rig.Clients, before, after rig.View) error {
	for _, pod := range after.Pods() {
		if pod.Restarts < 2 || slices.Contains(before.Pods(), pod) {
			continue
		}
		if err := st.rig.Delete(ctx, pod); err != nil {
			return err
		}
		if _, err := clients.Settle(ctx); err != nil {
			return fmt.Errorf("after the fault, replacing %s: %w", pod.Name, err)
		}
	}
	return nil
}

// settle waits for all that a trial could have disturbed, and returns its subject.
func (st *Stage) settle(ctx context.Context, trial Trial) (rig.View, error) {
	if trial.Fault.Scope == WholeLab {
		// The clusters come first: they prove that the nodes are back, after which what is said of pods is true.
		for _, clients := range st.subjects {
			if _, err := clients.Settle(ctx); err != nil {
				return rig.View{}, err
			}
		}
		if err := st.rig.AwaitControllers(ctx); err != nil {
			return rig.View{}, err
		}
	}
	return st.subjects[trial.Subject].Settle(ctx)
}

// Finish stops the writers, and finds every acknowledged row on every instance. It returns their number.
func (st *Stage) Finish(ctx context.Context) (rows int, err error) {
	for _, clients := range st.subjects {
		found, failure := clients.Finish(ctx)
		rows, err = rows+found, errors.Join(err, failure)
	}
	return rows, err
}
