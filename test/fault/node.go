package fault

import (
	"errors"
	"slices"

	"github.com/pgkeel/pgkeel/test/rig"
)

var nodeFaults = []Fault{
	{Name: "node-off", Scope: WholeLab, Expect: Moves, inject: func(s *scene) { s.PowerOff(s.Node(s.Primary)) }},
	{Name: "node-partitioned", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		s.OnLift(func() { s.Do(s.Rig.Lab.Mend) })
		s.Do(s.Node(s.Primary).Isolate)
	}},
	{Name: "node-frozen", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		node := s.Node(s.Primary)
		s.OnLift(func() { s.Do(node.Thaw) })
		s.Do(node.Freeze)
	}},
	{Name: "standby-node-off", Scope: WholeLab, Sizes: atLeast(2), Expect: Stays, inject: func(s *scene) {
		s.Do(func() error {
			i := slices.IndexFunc(s.Standbys, func(pod rig.Pod) bool { return pod.Node != s.Primary.Node })
			if i < 0 {
				return errors.New("every instance is on node " + s.Primary.Node)
			}
			s.PowerOff(s.Node(s.Standbys[i]))
			return s.Err
		})
	}},
	{Name: "all-nodes-off", Scope: WholeLab, Expect: Recovers, inject: func(s *scene) { s.PowerOff(s.Rig.Lab.Nodes()...) }},
	{Name: "node-cordoned", Scope: WholeLab, Expect: Moves, inject: (*scene).cordon},
	{Name: "node-drained", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		s.cordon()
		s.Kubectl("drain", s.Primary.Node, "--delete-emptydir-data", "--timeout", rig.Long.String())
	}},
}

func (s *scene) cordon() {
	node := s.Primary.Node
	s.OnLift(func() { s.Kubectl("uncordon", node) })
	s.Kubectl("cordon", node)
}
