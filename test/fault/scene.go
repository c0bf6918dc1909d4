package fault

import (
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

// scene is one trial under way. Its View has the standbys shuffled.
type scene struct {
	rig.Scene
	subject *Subject
	dice    *rand.Rand
	missing []rig.Pod // those of which a cluster that Waits must name one
}

// look takes the healthy cluster as the new starting point.
func (s *scene) look() {
	s.Settle()
	s.dice.Shuffle(len(s.Standbys), func(i, j int) { s.Standbys[i], s.Standbys[j] = s.Standbys[j], s.Standbys[i] })
}

func (s *scene) holdBetween(least, most time.Duration) {
	s.Hold(least + time.Duration(s.dice.Int64N(int64(most-least))))
}

// expect holds the fault until the outcome shows.
func (s *scene) expect(outcome Outcome) {
	if outcome == Moves && len(s.Standbys) == 0 {
		outcome = Recovers
	}
	switch outcome {
	case Moves:
		s.AwaitMove()
		s.AwaitCommit()
	case Stays:
		s.Hold(provocation)
		s.AwaitCommit()
	case Commits:
		s.AwaitCommit()
	case Waits:
		s.expectWaiting()
	case Recovers:
		if s.InForce() {
			s.Hold(provocation)
		}
	}
}

func (s *scene) expectWaiting() {
	missing := rig.Names(s.missing)
	waiting := func(h api.Health) bool {
		return h.Phase == api.Unavailable && slices.ContainsFunc(missing, func(pod string) bool { return strings.Contains(h.Message, pod) })
	}
	s.AwaitHealth(fmt.Sprintf("to be Unavailable and name one of %v", missing), waiting)
	rows := len(s.Clients.Ledger.Acknowledged())
	s.Hold(provocation)
	health := s.AwaitHealth("to go on waiting", waiting)
	s.Do(func() error {
		if health.Primary != "" && !slices.Contains(missing, health.Primary) {
			return fmt.Errorf("%s was made the primary without a word from %v", health.Primary, missing)
		}
		if more := len(s.Clients.Ledger.Acknowledged()) - rows; more > 0 {
			return fmt.Errorf("%d commits were acknowledged without %v", more, missing)
		}
		return nil
	})
}

// besides lists the instances other than these.
func (s *scene) besides(pods ...rig.Pod) []rig.Pod {
	return slices.DeleteFunc(s.Pods(), func(pod rig.Pod) bool { return slices.Contains(pods, pod) })
}

func (s *scene) controllers() (pods []rig.Pod) {
	s.Do(func() (err error) {
		pods, err = s.Rig.Controllers(s.Ctx)
		return err
	})
	return pods
}
