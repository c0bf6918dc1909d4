package routine

import (
	"fmt"
	"syscall"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/rig"
)

// Operations have no scenario in which a destroy succeeds, because every scenario ends with one.
var _ = register([]Scenario{
	{Name: "restart", play: func(s *scene) {
		standby := s.Standbys[0]
		s.operate(api.Restart, "instance: "+standby.Name)
		s.awaitNewPods(standby)
		s.expectKept(2)
		s.expectNoFailover()
		name := s.request(api.Restart)
		s.awaitRollout()
		s.said(name, "succeeded")
	}},
	{Name: "rebuild", play: func(s *scene) {
		for _, pod := range []rig.Pod{s.Standbys[0], s.Primary} {
			old := s.volume(names.DataVolume, pod)
			s.operate(api.Rebuild, "instance: "+pod.Name)
			s.awaitReplaced(old)
			s.Settle()
			s.awaitFreed(old)
		}
	}},
	{Name: "destroy-refused", spec: "instances: 1", play: func(s *scene) {
		s.said(s.request(api.Destroy, s.token()), "failed")
		s.expectUndisturbed()
	}},
	{Name: "promote", WholeLab: true, spec: "instances: 2", play: (*scene).promoteStaleStandby},
})

// request pushes an Operation and returns its name.
func (s *scene) request(action api.Action, fields ...string) (name string) {
	s.mark()
	s.Do(func() (err error) {
		name, err = s.Cluster.Operate(s.Ctx, action, fields...)
		return err
	})
	s.midway()
	return name
}

// operate pushes an Operation and waits for its success.
func (s *scene) operate(action api.Action, fields ...string) {
	s.said(s.request(action, fields...), "succeeded")
}

// token is the line with which an Operation quotes the status file.
func (s *scene) token() string {
	return fmt.Sprintf("token: %q", s.awaitReport("to have a token", func(r status.Report) bool { return r.Token != "" }).Token)
}

// promoteStaleStandby loses the only copy of a commit, which is why it takes a person. That commit is not in the ledger.
func (s *scene) promoteStaleStandby() {
	old, standby := s.Primary, s.Standbys[0]
	s.expect(old.Node != standby.Node, "both instances are on %s", old.Node)
	s.spared = s.volume(names.DataVolume, old).name
	s.Clients.Stop()
	s.Settle()
	processes := s.Freeze(standby, rig.Everything)
	s.said("commits alone")
	s.Query(old, "CREATE TABLE doomed ()")
	s.PowerOff(s.Node(old))
	s.Signal(processes, syscall.SIGKILL)
	s.said("Unavailable", old.Name)
	s.Hold(temptation)
	s.AwaitHealth("to go on waiting", func(h api.Health) bool { return h.Phase == api.Unavailable && h.Primary != standby.Name })

	s.operate(api.Promote, "instance: "+standby.Name, "poweredOff: ["+old.Name+"]", s.token())
	s.write(standby)
	s.AwaitCommit()
	s.Lift() // the old primary comes back after all, and must not take over
	s.Do(func() error { return s.Rig.AwaitControllers(s.Ctx) })
	s.Settle()
	s.expect(s.shaken || s.Primary.Name == standby.Name, "%s is the primary again", old.Name)
}
