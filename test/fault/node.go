package fault

import (
	"errors"
	"slices"
	"sync"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

var nodeFaults = []Fault{
	{Name: "node-off", Scope: WholeLab, Expect: Moves, inject: func(s *scene) { s.powerOff(s.node(s.Primary)) }},
	{Name: "node-partitioned", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		s.onLift(func() { s.do(s.rig.Lab.Mend) })
		s.do(s.node(s.Primary).Isolate)
	}},
	{Name: "node-frozen", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		node := s.node(s.Primary)
		s.onLift(func() { s.do(node.Thaw) })
		s.do(node.Freeze)
	}},
	{Name: "standby-node-off", Scope: WholeLab, Sizes: atLeast(2), Expect: Stays, inject: func(s *scene) {
		s.do(func() error {
			i := slices.IndexFunc(s.Standbys, func(pod rig.Pod) bool { return pod.Node != s.Primary.Node })
			if i < 0 {
				return errors.New("every instance is on node " + s.Primary.Node)
			}
			s.powerOff(s.node(s.Standbys[i]))
			return s.err
		})
	}},
	{Name: "all-nodes-off", Scope: WholeLab, Expect: Recovers, inject: func(s *scene) { s.powerOff(s.rig.Lab.Nodes()...) }},
	{Name: "node-cordoned", Scope: WholeLab, Expect: Moves, inject: (*scene).cordon},
	{Name: "node-drained", Scope: WholeLab, Expect: Moves, inject: func(s *scene) {
		s.cordon()
		s.kubectl("drain", s.Primary.Node, "--delete-emptydir-data", "--timeout", rig.Long.String())
	}},
}

func (s *scene) node(pod rig.Pod) *lab.Node { return s.rig.Lab.Node(pod.Node) }

func (s *scene) powerOff(nodes ...*lab.Node) {
	s.onLift(func() { s.together(nodes, func(node *lab.Node) error { return node.Boot(s.ctx) }) })
	s.together(nodes, (*lab.Node).PowerOff)
}

func (s *scene) together(nodes []*lab.Node, act func(*lab.Node) error) {
	s.do(func() error {
		errs := make([]error, len(nodes))
		var acting sync.WaitGroup
		for i, node := range nodes {
			acting.Go(func() { errs[i] = act(node) })
		}
		acting.Wait()
		return errors.Join(errs...)
	})
}

func (s *scene) cordon() {
	node := s.Primary.Node
	s.onLift(func() { s.kubectl("uncordon", node) })
	s.kubectl("cordon", node)
}
