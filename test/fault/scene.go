package fault

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/rig"
)

// provocation is how long a fault is held where no reaction is awaited: twice the default failureTimeout.
const provocation = 3 * time.Second

// scene is one trial under way. After its first error every step does nothing, so that a fault reads as a script.
type scene struct {
	// View is the cluster before the fault, with its standbys shuffled. Outcomes are judged against it.
	rig.View
	ctx     context.Context
	rig     *rig.Rig
	clients *rig.Clients
	cluster *rig.Cluster
	dice    *rand.Rand

	missing []rig.Pod // those of which a cluster that Waits must name one
	lifts   []func()
	err     error
}

func (s *scene) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

// onLift says how to undo the next step. It comes first, so that a step that failed halfway is undone too.
func (s *scene) onLift(undo func()) {
	if s.err == nil {
		s.lifts = append(s.lifts, undo)
	}
}

// lift undoes all that is in force, the latest first. It works after an error or Ctrl-C too, to leave a usable lab.
func (s *scene) lift() {
	ctx, errs := s.ctx, s.err
	s.ctx = context.WithoutCancel(ctx)
	for _, undo := range slices.Backward(s.lifts) {
		s.err = nil
		undo()
		errs = errors.Join(errs, s.err)
	}
	s.ctx, s.err, s.lifts = ctx, errs, nil
}

// look takes the healthy cluster as the new starting point.
func (s *scene) look() {
	s.do(func() (err error) {
		s.View, err = s.clients.Settle(s.ctx)
		s.dice.Shuffle(len(s.Standbys), func(i, j int) { s.Standbys[i], s.Standbys[j] = s.Standbys[j], s.Standbys[i] })
		return err
	})
}

func (s *scene) hold(d time.Duration) { s.do(func() error { return rig.Sleep(s.ctx, d) }) }

func (s *scene) holdBetween(least, most time.Duration) {
	s.hold(least + time.Duration(s.dice.Int64N(int64(most-least))))
}

func (s *scene) kubectl(args ...string) {
	s.do(func() error {
		_, err := s.rig.Kubectl(s.ctx, args...)
		return err
	})
}

func (s *scene) await(what string, check func(context.Context) error) {
	s.do(func() error { return s.rig.Await(s.ctx, what, rig.Short, check) })
}

func (s *scene) awaitHealth(what string, check func(api.Health) bool) (health api.Health) {
	s.do(func() (err error) {
		health, err = s.cluster.AwaitHealth(s.ctx, what, check)
		return err
	})
	return health
}

func (s *scene) awaitCommit() { s.do(func() error { return s.clients.AwaitCommit(s.ctx) }) }

func (s *scene) awaitMove() {
	s.do(func() error {
		_, err := s.cluster.AwaitMove(s.ctx, s.Primary.Name)
		return err
	})
}

// expect holds the fault until the outcome shows.
func (s *scene) expect(outcome Outcome) {
	if outcome == Moves && len(s.Standbys) == 0 {
		outcome = Recovers
	}
	switch outcome {
	case Moves:
		s.awaitMove()
		s.awaitCommit()
	case Stays:
		s.hold(provocation)
		s.awaitCommit()
	case Commits:
		s.awaitCommit()
	case Waits:
		s.expectWaiting()
	case Recovers:
		if len(s.lifts) > 0 {
			s.hold(provocation)
		}
	}
}

func (s *scene) expectWaiting() {
	missing := rig.Names(s.missing)
	waiting := func(h api.Health) bool {
		return h.Phase == api.Unavailable && slices.ContainsFunc(missing, func(pod string) bool { return strings.Contains(h.Message, pod) })
	}
	s.awaitHealth(fmt.Sprintf("to be Unavailable and name one of %v", missing), waiting)
	rows := len(s.clients.Ledger.Acknowledged())
	s.hold(provocation)
	health := s.awaitHealth("to go on waiting", waiting)
	s.do(func() error {
		if health.Primary != "" && !slices.Contains(missing, health.Primary) {
			return fmt.Errorf("%s was made the primary without a word from %v", health.Primary, missing)
		}
		if more := len(s.clients.Ledger.Acknowledged()) - rows; more > 0 {
			return fmt.Errorf("%d commits were acknowledged without %v", more, missing)
		}
		return nil
	})
}

func (s *scene) expectSameTerm(after api.Health) {
	s.do(func() error {
		if before := s.Health; after.Term != before.Term || after.Primary != before.Primary {
			return fmt.Errorf("it went from %s in term %d to %s in term %d", before.Primary, before.Term, after.Primary, after.Term)
		}
		return nil
	})
}

// explain adds the state of the lab to the scene's error, if it has none yet.
func (s *scene) explain() {
	if s.err != nil {
		s.err = s.rig.Explain(s.ctx, fmt.Errorf("in %s: %w", s.cluster.Name, s.err))
	}
}

// besides lists the instances other than these.
func (s *scene) besides(pods ...rig.Pod) []rig.Pod {
	return slices.DeleteFunc(s.Pods(), func(pod rig.Pod) bool { return slices.Contains(pods, pod) })
}

func (s *scene) controllers() (pods []rig.Pod) {
	s.do(func() (err error) {
		pods, err = s.rig.Controllers(s.ctx)
		return err
	})
	return pods
}

func (s *scene) delete(pod rig.Pod) { s.do(func() error { return s.rig.Delete(s.ctx, pod) }) }
