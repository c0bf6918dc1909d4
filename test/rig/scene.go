package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Scene is a test of one cluster under way. After its first error every step does nothing, so that it reads as a script.
type Scene struct {
	// View is the cluster when it was last seen healthy. Outcomes are judged against it.
	View
	Ctx     context.Context
	Rig     *Rig
	Clients *Clients
	Cluster *Cluster
	Err     error

	lifts []func()
}

// InForce says whether Lift has anything to undo.
func (s *Scene) InForce() bool { return len(s.lifts) > 0 }

// Do takes a step, unless an earlier one has failed.
func (s *Scene) Do(step func() error) {
	if s.Err == nil {
		s.Err = step()
	}
}

// OnLift says how to undo the next step. It comes first, so that a step that failed halfway is undone too.
func (s *Scene) OnLift(undo func()) {
	if s.Err == nil {
		s.lifts = append(s.lifts, undo)
	}
}

// Lift undoes all that is in force, the latest first. It works after an error or Ctrl-C too, to leave a usable lab.
func (s *Scene) Lift() {
	ctx, errs := s.Ctx, s.Err
	s.Ctx = context.WithoutCancel(ctx)
	for _, undo := range slices.Backward(s.lifts) {
		s.Err = nil
		undo()
		errs = errors.Join(errs, s.Err)
	}
	s.Ctx, s.Err, s.lifts = ctx, errs, nil
}

// Settle waits until the cluster is healthy and has every row, and takes that as the new View. It returns the old one.
func (s *Scene) Settle() (before View) {
	before = s.View
	s.Do(func() error {
		view, err := s.Clients.Settle(s.Ctx)
		if err == nil {
			s.View = view
		}
		return err
	})
	return before
}

// Hold lets time pass.
func (s *Scene) Hold(d time.Duration) { s.Do(func() error { return Sleep(s.Ctx, d) }) }

// Kubectl runs kubectl as the administrator.
func (s *Scene) Kubectl(args ...string) {
	s.Do(func() error {
		_, err := s.Rig.Kubectl(s.Ctx, args...)
		return err
	})
}

// Await polls until the check passes.
func (s *Scene) Await(what string, check func(context.Context) error) {
	s.Do(func() error { return s.Rig.Await(s.Ctx, what, Short, check) })
}

// AwaitHealth waits until Health passes a check, and returns it.
func (s *Scene) AwaitHealth(what string, check func(api.Health) bool) (health api.Health) {
	s.Do(func() (err error) {
		health, err = s.Cluster.AwaitHealth(s.Ctx, what, check)
		return err
	})
	return health
}

// AwaitResult waits until an Operation has ended, either way.
func (s *Scene) AwaitResult(operation string) (result api.Result) {
	s.AwaitHealth("to give the result of "+operation, func(h api.Health) bool {
		i := slices.IndexFunc(h.Results, func(r api.Result) bool { return r.Name == operation })
		if i >= 0 {
			result = h.Results[i]
		}
		return i >= 0
	})
	return result
}

// AwaitCommit waits for a new commit through the Service.
func (s *Scene) AwaitCommit() { s.Do(func() error { return s.Clients.AwaitCommit(s.Ctx) }) }

// AwaitMove waits until another pod is the primary.
func (s *Scene) AwaitMove() {
	s.Do(func() error {
		_, err := s.Cluster.AwaitMove(s.Ctx, s.Primary.Name)
		return err
	})
}

// ExpectSameTerm fails if there has been a failover since the View.
func (s *Scene) ExpectSameTerm(after api.Health) {
	s.Do(func() error {
		if before := s.Health; after.Term != before.Term || after.Primary != before.Primary {
			return fmt.Errorf("it went from %s in term %d to %s in term %d", before.Primary, before.Term, after.Primary, after.Term)
		}
		return nil
	})
}

// Explain adds the state of the lab to the scene's error, if it has none yet.
func (s *Scene) Explain() {
	if s.Err != nil {
		s.Err = s.Rig.Explain(s.Ctx, fmt.Errorf("in %s: %w", s.Cluster.Name, s.Err))
	}
}

// Query runs SQL in a pod as the application.
func (s *Scene) Query(pod Pod, sql string) {
	s.Do(func() error {
		ctx, cancel := context.WithTimeout(s.Ctx, Short)
		defer cancel()
		_, err := s.Clients.At(pod).Query(ctx, sql)
		return err
	})
}
