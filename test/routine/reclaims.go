package routine

import (
	"context"
	"errors"
	"slices"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These are the losses that Kubernetes answers with blank claims, or not at all.
var _ = register([]Scenario{
	{Name: "claims-deleted", spec: "instances: 2", play: func(s *scene) {
		volumes, before := s.volumes(), s.Health.SystemID
		s.Kubectl("delete", "pvc,pods", "--namespace", s.Cluster.Namespace, "--selector", names.LabelCluster+"="+s.Cluster.Name, "--wait=false")
		s.said("goes back to its retained volumes")
		s.midway()
		s.Settle()
		s.expect(s.Health.SystemID == before, "system %s came back as %s", before, s.Health.SystemID)
		s.expectSameVolumes(volumes)
		s.said("Ready")
	}},
	// The window keeps the first pod without the volume.
	{Name: "pod-lost-adding-wal", spec: "{instances: 2, maintenance: {leap: {schedule: '0 0 29 2 *', length: 1h}}}", play: func(s *scene) {
		old := s.volumes()
		s.change("storage: {wal: {size: 512Mi}}")
		s.said("waiting: ", "moving to new storage")
		last := s.Pods()[slices.IndexFunc(s.Pods(), func(pod rig.Pod) bool { return pod.Name == s.Cluster.Pod(1) })]
		s.Delete(last)
		s.Await(last.Name+" to be back", func(ctx context.Context) error {
			pods, err := s.Cluster.Pods(ctx)
			gone := !slices.ContainsFunc(pods, func(pod rig.Pod) bool { return pod.UID == last.UID })
			return errors.Join(err, unless(gone, "the old pod is still there"), rig.AllReady(pods, 2))
		})
		s.AwaitCommit()
		s.change("maintenance: null")
		s.awaitFreed(old...)
		s.Settle()
		s.expectWALApart()
	}},
})
