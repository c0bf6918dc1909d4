package routine

import (
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These are a loss that only the bucket mends, and two that a restore must not cause.
var _ = register([]Scenario{
	{Name: "volumes-lost", spec: "instances: 2", prepare: (*scene).useStore, play: func(s *scene) {
		s.Clients.Stop() // what has not been archived is lost with the last volume
		end, own := s.archived(), names.LabelCluster+"="+s.Cluster.Name
		s.mark()
		s.Kubectl("delete", "pv", "--selector", own+","+names.LabelNamespace+"="+s.Cluster.Namespace, "--wait=false")
		s.Kubectl("delete", "pvc,pods", "--namespace", s.Cluster.Namespace, "--selector", own, "--wait=false")
		s.said("every volume is lost")
		s.said("restored")
		s.Do(func() error { return s.Clients.Reconnect(s.Ctx) })
		s.expectBackAt(end)
		s.expectRestorable()
	}},
	{Name: "restore-unarchived", spec: "instances: 1", prepare: (*scene).useStore, play: func(s *scene) {
		s.AwaitArchived()
		m := s.now("time")
		s.storeIs(rig.Refusing)
		s.expectRestoreFails(m, "could not be undone")
		s.storeIs(rig.Sound)
	}},
	{Name: "restore-no-room", spec: "{instances: 1, storage: {size: 512Mi}}", prepare: (*scene).useStore, play: func(s *scene) {
		s.ballast(160)
		s.operate(api.TakeBackup)
		s.Settle()
		s.AwaitArchived()
		s.expectRestoreFails(s.now("time"), "no room")
	}},
})

func (s *scene) expectRestoreFails(m moment, why string) {
	result := s.AwaitResult(s.request(api.Restore, m.field(), s.token()))
	s.expect(!result.Succeeded && hasAll(result.Message, "untouched", why), "it ended with %+v", result)
	s.expectUndisturbed()
}
