package routine

import (
	"context"

	"github.com/pgkeel/pgkeel/test/rig"
)

// These are deletions in Kubernetes, after which the same volumes and rows must be there.
var _ = register([]Scenario{
	{Name: "statefulset-deleted", spec: "instances: 2", play: func(s *scene) {
		volumes := s.volumes()
		s.Kubectl("delete", "statefulset", s.Cluster.Name, "--namespace", rig.Namespace)
		s.midway()
		s.awaitNewPods()
		s.Settle()
		s.expectSameVolumes(volumes)
		s.said("Ready")
	}},
	{Name: "object-deleted", spec: "instances: 1", play: func(s *scene) {
		s.Kubectl("delete", "postgrescluster", s.Cluster.Name, "--namespace", rig.Namespace, "--cascade=foreground")
		s.midway()
		s.awaitObject()
		s.expectUndisturbed()
	}},
	{Name: "release-deleted", Alone: true, spec: "instances: 2", play: func(s *scene) {
		volumes := s.volumes()
		s.OnLift(func() { s.install() })
		s.Do(func() error { return s.Rig.UninstallRelease(s.Ctx) })
		s.Await("the controllers to go", func(ctx context.Context) error {
			pods, err := s.Rig.Controllers(ctx)
			if err != nil {
				return err
			}
			return rig.AllReady(pods, 0)
		})
		s.AwaitCommit()
		s.Lift()
		s.awaitObject()
		s.expectUndisturbed()
		s.expectSameVolumes(volumes)
	}},
	{Name: "namespace-deleted", Alone: true, play: func(s *scene) {
		volumes := s.volumes()
		s.OnLift(func() { s.install() }) // the chart's roles go with the namespace
		s.Kubectl("delete", "namespace", rig.Namespace, "--timeout", rig.Long.String())
		s.Lift()
		s.midway()
		s.Do(func() error { return s.Clients.Reconnect(s.Ctx) })
		s.write(s.Primary)
		before := s.Settle()
		s.expect(before.Health.SystemID == s.Health.SystemID, "system %s came back as %s", before.Health.SystemID, s.Health.SystemID)
		s.expectSameVolumes(volumes)
		s.said("Ready")
	}},
})

// install puts the release in place with these further values, and waits for it. The scenario must run Alone.
func (s *scene) install(values ...string) {
	s.Do(func() error { return s.Rig.Install(s.Ctx, s.Rig.Build, values...) })
	s.Do(func() error { return s.Rig.AwaitRelease(s.Ctx) })
}

func (s *scene) awaitObject() {
	s.Kubectl("wait", "postgrescluster", s.Cluster.Name, "--namespace", rig.Namespace, "--for=create", "--timeout", rig.Short.String())
	s.Kubectl("wait", "postgrescluster", s.Cluster.Name, "--namespace", rig.Namespace, "--for=condition=Ready", "--timeout", rig.Short.String())
}
