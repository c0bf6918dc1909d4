package fault

import (
	"context"
	"fmt"
	"os"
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
	{Name: "postmaster-killed", Expect: Moves, inject: (*scene).Crash},
	{Name: "backend-killed", Expect: Commits, inject: func(s *scene) { s.Kill(s.Primary, backends) }},
	{Name: "agent-killed", Expect: Commits, inject: func(s *scene) { s.Kill(s.Primary, rig.First) }},
	{Name: "container-killed", Expect: Commits, inject: func(s *scene) { s.Kill(s.Primary, rig.Everything) }},
	{Name: "pod-deleted", Expect: Moves, inject: func(s *scene) { s.Delete(s.Primary) }},
	{Name: "postmaster-frozen", Expect: Moves, inject: func(s *scene) {
		s.awaitEnd("the frozen postmaster", s.Freeze(s.Primary, rig.Postmaster))
	}},
	{Name: "chosen-standby-killed", Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		agents := map[string][]*os.Process{}
		for _, standby := range s.Standbys {
			agents[standby.Name] = s.Find(standby, rig.First)
		}
		s.Signal(agents[s.reach(primaryChosen, s.Crash).Primary], syscall.SIGKILL)
	}},
	{Name: "crash-after-crash", Expect: Commits, inject: func(s *scene) {
		for range 2 {
			s.Crash()
			s.look()
		}
		s.Crash()
	}},
	{Name: "switchover", Sizes: atLeast(2), Expect: Moves, inject: (*scene).switchOverUnderLoad},
}

func backends(p lab.Process, _ []lab.Process) bool {
	return strings.Contains(p.Command, " "+names.App+" "+names.App+" ")
}

func (s *scene) awaitEnd(what string, processes []*os.Process) {
	s.Await(what+" to end", func(context.Context) error {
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
	for _, node := range s.Rig.Lab.Nodes() {
		defer s.Clients.Ledger.Write(s.Ctx, s.Clients.Service(node), ledger.Pace{Pause: time.Millisecond, Retry: 100 * time.Millisecond}).Stop()
	}
	s.succeed(s.operate(api.Switchover, "instance: "+target.Name))
	s.AwaitHealth("to have the primary that was asked for", func(h api.Health) bool { return h.Primary == target.Name })
}
