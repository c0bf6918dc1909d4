package routine

import (
	"context"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

// maxKills bounds the delay of one scenario: a killed leader's lease has to run out.
const maxKills = 2

// midway kills a leading controller or an agent soon after a change has begun, if the suite is to.
func (s *scene) midway() {
	if !s.suite.Kill || s.kills == maxKills || s.Err != nil {
		return
	}
	s.kills++
	s.Hold(time.Duration(s.dice.Int64N(int64(3 * time.Second))))
	// The kubelet delays a container's second restart, which would only test its patience.
	if victim := []string{"agent", "agent", "heal", "sync"}[s.dice.IntN(4)]; victim != "agent" {
		s.killLeader(victim)
	} else if s.shaken || !s.killAgent() {
		s.killLeader("heal")
	}
}

// killAgent kills one of those that run, if any does.
func (s *scene) killAgent() (killed bool) {
	s.Do(func() error {
		pods, err := s.Cluster.Pods(s.Ctx)
		for _, i := range s.dice.Perm(len(pods)) {
			if agent, err := s.Rig.Processes(s.Ctx, pods[i], rig.First); err == nil && agent[0].Kill() == nil {
				killed, s.shaken = true, true
				s.note("killed the agent of %s", pods[i].Name)
				break
			}
		}
		return err
	})
	return killed
}

func (s *scene) killLeader(part string) {
	s.suite.killing.Lock()
	defer s.suite.killing.Unlock()
	var leader rig.Pod
	s.Await("a running leader of "+part, func(ctx context.Context) (err error) {
		if leader, err = s.Rig.LeaderOf(ctx, part); err != nil {
			return err
		}
		processes, err := s.Rig.Processes(ctx, leader, rig.First)
		if err != nil {
			return err
		}
		return processes[0].Kill()
	})
	s.note("killed the leader of %s", part)
	if leader.Restarts > 0 {
		s.Delete(leader)
	}
}
