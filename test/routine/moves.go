package routine

import (
	"slices"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
)

// These are the changes of a volume's size or class.
var _ = register([]Scenario{
	{Name: "grow", spec: "{instances: 2, storage: {size: 512Mi}}", play: func(s *scene) {
		volumes := s.volumes()
		s.change("storage: {size: 1Gi}")
		s.awaitSize(names.DataVolume, "1Gi")
		s.expectUndisturbed()
		s.expectSameVolumes(volumes)
		s.said("Ready at")
		s.change("instances: 3")
		s.Settle()
		s.awaitSize(names.DataVolume, "1Gi")
	}},
	// The second commit asks for less than the claims have, and yet is no shrinking.
	{Name: "grow-by-hand", spec: "{instances: 2, storage: {size: 512Mi}}", play: func(s *scene) {
		volumes := s.volumes()
		for _, v := range volumes {
			s.Kubectl("patch", "pvc", v.claim, "--namespace", s.Cluster.Namespace, "--patch", `{"spec": {"resources": {"requests": {"storage": "1Gi"}}}}`)
		}
		s.awaitSize(names.DataVolume, "1Gi")
		s.change("storage: {size: 768Mi}")
		s.said("Ready at")
		s.Hold(temptation)
		s.expectUndisturbed()
		s.expectSameVolumes(volumes)
		s.awaitSize(names.DataVolume, "1Gi")
	}},
	{Name: "shrink", play: func(s *scene) {
		s.move("storage: {size: 600Mi}")
		s.awaitSize(names.DataVolume, "600Mi")
	}},
	{Name: "class-change", spec: "instances: 2", play: func(s *scene) {
		class := s.class("fast", lab.Provisioner)
		s.move("storage: {class: " + class + "}")
		for _, v := range s.volumes() {
			s.expect(v.class == class, "%s is of class %s", v.claim, v.class)
		}
	}},
	{Name: "move-refused", spec: "instances: 1", play: func(s *scene) {
		s.refused("storage: {size: 600Mi}", "spec.storage", "raise instances")
		s.refused("storage: {class: "+s.class("fast", lab.Provisioner)+"}", "spec.storage", "raise instances")
		s.commit("instances: 2")
		s.Settle()
		s.refused("storage: {class: imaginary}", "spec.storage", "imaginary")
		s.fill(names.DataVolume, 60)
		s.AwaitHealth("to report how full it is", func(h api.Health) bool {
			return !slices.ContainsFunc(h.Instances, func(i api.Instance) bool { return i.Volumes[names.DataVolume].Used < 60 })
		})
		s.refused("storage: {size: 512Mi}", "spec.storage", "would not fit")
	}},
})

// move commits a change that gives every instance a new volume, and frees the old ones.
func (s *scene) move(change string) {
	old := s.volumes()
	s.roll(change)
	for _, v := range old {
		s.awaitReplaced(v)
	}
	s.awaitFreed(old...)
}
