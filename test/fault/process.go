package fault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

// Where a restart in place races the failover, either may win, and the outcome is Commits.
var processFaults = []Fault{
	{Name: "postmaster-killed", Expect: Moves, inject: (*scene).crash},
	{Name: "backend-killed", Expect: Commits, inject: func(s *scene) { s.kill(s.Primary, backends) }},
	{Name: "agent-killed", Expect: Commits, inject: func(s *scene) { s.kill(s.Primary, rig.First) }},
	{Name: "container-killed", Expect: Commits, inject: func(s *scene) { s.kill(s.Primary, rig.Everything) }},
	{Name: "pod-deleted", Expect: Moves, inject: func(s *scene) { s.delete(s.Primary) }},
	{Name: "postmaster-frozen", Expect: Moves, inject: func(s *scene) {
		s.awaitEnd("the frozen postmaster", s.freeze(s.Primary, rig.Postmaster))
	}},
	{Name: "chosen-standby-killed", Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		agents := map[string][]*os.Process{}
		for _, standby := range s.Standbys {
			agents[standby.Name] = s.find(standby, rig.First)
		}
		s.signal(agents[s.reach(primaryChosen, s.crash).Primary], syscall.SIGKILL)
	}},
	{Name: "crash-after-crash", Expect: Commits, inject: func(s *scene) {
		for range 2 {
			s.crash()
			s.look()
		}
		s.crash()
	}},
	{Name: "switchover", Sizes: atLeast(2), Expect: Moves, inject: (*scene).switchOverUnderLoad},
}

func backends(p lab.Process, _ []lab.Process) bool {
	return strings.Contains(p.Command, " "+names.App+" "+names.App+" ")
}

// find waits for such processes to exist, because a container may be starting.
func (s *scene) find(pod rig.Pod, pick rig.Pick) (found []*os.Process) {
	s.await("a process in "+pod.Name, func(ctx context.Context) (err error) {
		found, err = s.rig.Processes(ctx, pod, pick)
		return err
	})
	return found
}

func (s *scene) signal(processes []*os.Process, signal syscall.Signal) {
	for _, p := range processes {
		s.do(func() error {
			if err := p.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
				return err
			}
			return nil
		})
	}
}

func (s *scene) kill(pod rig.Pod, pick rig.Pick) { s.signal(s.find(pod, pick), syscall.SIGKILL) }

// crash kills the primary's postmaster.
func (s *scene) crash() { s.kill(s.Primary, rig.Postmaster) }

func (s *scene) freeze(pod rig.Pod, pick rig.Pick) []*os.Process {
	processes := s.find(pod, pick)
	s.onLift(func() { s.signal(processes, syscall.SIGCONT) })
	s.signal(processes, syscall.SIGSTOP)
	return processes
}

func (s *scene) awaitEnd(what string, processes []*os.Process) {
	s.await(what+" to end", func(context.Context) error {
		for _, p := range processes {
			if p.Signal(syscall.Signal(0)) == nil {
				return fmt.Errorf("process %d is still there", p.Pid)
			}
		}
		return nil
	})
}

func (s *scene) switchOverUnderLoad() {
	target := s.Standbys[0]
	for _, node := range s.rig.Lab.Nodes() {
		defer s.clients.Ledger.Write(s.ctx, s.clients.Service(node), ledger.Pace{Pause: time.Millisecond, Retry: 100 * time.Millisecond}).Stop()
	}
	var operation string
	s.do(func() (err error) {
		operation, err = s.cluster.Switchover(s.ctx, target.Name)
		return err
	})
	ours := func(r api.Result) bool { return r.Name == operation }
	health := s.awaitHealth("to give the result of "+operation, func(h api.Health) bool { return slices.ContainsFunc(h.Results, ours) })
	s.do(func() error {
		if result := health.Results[slices.IndexFunc(health.Results, ours)]; !result.Succeeded || health.Primary != target.Name {
			return fmt.Errorf("asked for %s, the primary is %s: %s", target.Name, health.Primary, result.Message)
		}
		return nil
	})
}
