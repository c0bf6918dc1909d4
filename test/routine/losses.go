package routine

import "github.com/pgkeel/pgkeel/policy/names"

// Here Kubernetes survives and the volumes do not.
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
})
