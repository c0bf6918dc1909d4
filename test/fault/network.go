package fault

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

// These partitions divide instances and controllers. Clients reach every side throughout, so that a primary that
// could still commit would be caught at it.
var networkFaults = []Fault{
	{Name: "primary-alone", Scope: Network, Expect: Moves, inject: func(s *scene) { s.cutOff(s.Primary) }},
	{Name: "primary-from-standbys", Scope: Network, Sizes: atLeast(3), Expect: Moves, inject: func(s *scene) { s.sever(one(s.Primary), s.Standbys) }},
	{Name: "pair-split", Scope: Network, Sizes: exactly(2), Expect: Commits, inject: func(s *scene) { s.sever(one(s.Primary), s.Standbys) }},
	{Name: "primary-from-controllers", Scope: Network, Expect: Stays, inject: func(s *scene) { s.sever(one(s.Primary), s.controllers()) }},
	{Name: "primary-mute", Scope: Network, Expect: Moves, inject: func(s *scene) { s.block(one(s.Primary), s.world(s.Primary)) }},
	{Name: "primary-deaf", Scope: Network, Expect: Moves, inject: func(s *scene) { s.block(s.world(s.Primary), one(s.Primary)) }},
	{Name: "primary-flapping", Scope: Network, Expect: Commits, inject: func(s *scene) { s.flap(func() { s.cutOff(s.Primary) }) }},
	{Name: "partition-healed-midway", Scope: Network, Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		s.reach(termOpened, func() { s.cutOff(s.Primary) })
		s.Lift()
	}},
	{Name: "standby-alone", Scope: Network, Sizes: atLeast(2), Expect: Stays, inject: func(s *scene) { s.cutOff(s.Standbys[0]) }},
	{Name: "standby-flapping", Scope: Network, Sizes: atLeast(2), Expect: Stays, inject: func(s *scene) { s.flap(func() { s.cutOff(s.Standbys[0]) }) }},
	// This standby can tell the controllers that the primary is gone, and must not be believed.
	{Name: "standby-from-primary", Scope: Network, Sizes: atLeast(3), Expect: Stays, inject: func(s *scene) { s.sever(s.Standbys[:1], one(s.Primary)) }},
}

func one(pod rig.Pod) []rig.Pod { return []rig.Pod{pod} }

// world is all that an instance talks to, apart from clients.
func (s *scene) world(pod rig.Pod) []rig.Pod { return slices.Concat(s.besides(pod), s.controllers()) }

// block drops packets one way.
func (s *scene) block(from, to []rig.Pod) {
	s.OnLift(func() { s.Do(s.Rig.Lab.Mend) })
	s.Do(func() error { return s.Rig.Lab.Block(addresses(from), addresses(to)) })
}

func (s *scene) sever(a, b []rig.Pod) {
	s.block(a, b)
	s.block(b, a)
}

func (s *scene) cutOff(pod rig.Pod) { s.sever(one(pod), s.world(pod)) }

// flap injects and lifts a fault a few times, held now for less and now for more than failureTimeout.
func (s *scene) flap(inject func()) {
	for range 3 {
		inject()
		s.holdBetween(500*time.Millisecond, 2500*time.Millisecond)
		s.Lift()
		s.holdBetween(100*time.Millisecond, 700*time.Millisecond)
	}
}

func addresses(pods []rig.Pod) []string {
	ips := make([]string, len(pods))
	for i, pod := range pods {
		ips[i] = pod.IP
	}
	return ips
}
