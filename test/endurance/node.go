package endurance

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/test/fault"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

// gauging is as fine as two cores allow for twenty writers at once.
var gauging = ledger.Pace{Pause: 50 * time.Millisecond, Retry: 200 * time.Millisecond}

// loseNode gathers primaries on the node with the most instances, cuts its power, and says how long each of those
// clusters went without commits.
func (e *run) loseNode(ctx context.Context) error {
	if !e.LoseNode {
		return nil
	}
	scenes := make([]*rig.Scene, len(e.subjects))
	load := map[string]int{}
	for i, subject := range e.subjects {
		scenes[i] = e.scene(ctx, subject)
		if scenes[i].Settle(); scenes[i].Err != nil {
			return scenes[i].Err
		}
		for _, pod := range scenes[i].Pods() {
			load[pod.Node]++
		}
	}
	node := slices.MaxFunc(slices.Sorted(maps.Keys(load)), func(a, b string) int { return load[a] - load[b] })
	var victims []*rig.Scene
	for _, s := range scenes {
		if lead(s, node) {
			victims = append(victims, s)
		}
		if s.Err != nil {
			return s.Err
		}
	}
	if err := e.cutPower(victims); err != nil {
		return err
	}
	for _, s := range scenes {
		if s.Settle(); s.Err != nil {
			return s.Err
		}
	}
	return e.rig.AwaitControllers(ctx)
}

func (e *run) scene(ctx context.Context, subject *fault.Subject) *rig.Scene {
	return &rig.Scene{Ctx: ctx, Rig: e.rig, Clients: subject.Clients, Cluster: subject.Cluster}
}

// lead makes the cluster's instance on that node its primary, if it has one there.
func lead(s *rig.Scene, node string) bool {
	i := slices.IndexFunc(s.Pods(), func(pod rig.Pod) bool { return pod.Node == node })
	if i > 0 {
		s.Do(func() error {
			_, err := s.Cluster.Switchover(s.Ctx, s.Pods()[i].Name)
			return err
		})
		s.AwaitMove()
		s.Settle()
	}
	return i >= 0
}

func (e *run) cutPower(victims []*rig.Scene) error {
	s := victims[0]
	writers := make([]*ledger.Writer, len(victims))
	for i, victim := range victims {
		s.Do(func() error { return victim.Cluster.AwaitRested(s.Ctx) })
		writers[i] = victim.Clients.Ledger.Write(s.Ctx, victim.Clients.Service(e.rig.Elsewhere([]rig.Pod{s.Primary})), gauging)
		defer writers[i].Stop()
	}
	s.Hold(rig.ProxyQuiet)
	before := time.Now()
	s.PowerOff(s.Node(s.Primary))
	after := time.Now()
	gaps := make([]time.Duration, len(victims))
	for i, victim := range victims {
		s.Await(victim.Cluster.Name+" to commit again", func(context.Context) error { return writers[i].CommittedSince(after) })
	}
	for i, victim := range victims {
		gaps[i] = writers[i].LongestGap(before)
		e.say("  %s went %.1f s without commits", victim.Cluster.Name, gaps[i].Seconds())
	}
	slices.Sort(gaps)
	e.say("%s lost power with %d of %d primaries: the median was %.1f s without commits, and the longest %.1f s",
		s.Primary.Node, len(victims), len(e.subjects), gaps[len(gaps)/2].Seconds(), gaps[len(gaps)-1].Seconds())
	s.Lift()
	s.Do(func() error { return e.rig.AwaitRouting(s.Ctx) })
	return s.Err
}
