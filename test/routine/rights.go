package routine

import (
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/test/rig"
)

var _ = register([]Scenario{{Name: "rights", Quick: true, spec: "instances: 1", play: (*scene).tryRights}})

// strangersVolume is reserved for a claim in a namespace that the chart does not list.
const strangersVolume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /nowhere}
  claimRef: {namespace: stranger, name: data}
`

// tryRights asks, with the controller's account, for things inside the chart's bounds and outside them.
func (s *scene) tryRights() {
	foreign, own := rig.Namespace+"-"+s.Cluster.Name, s.volumes()
	s.OnLift(func() { s.Kubectl("delete", "pv", foreign, "--ignore-not-found") })
	s.apply(fmt.Sprintf(strangersVolume, foreign))
	if s.Err != nil {
		return
	}
	asController := func(request string) []string {
		return append(strings.Fields("kubectl "+request), "--as=system:serviceaccount:"+rig.SystemNamespace+":"+rig.Release)
	}
	s.expectRun("", asController("annotate pv "+own[0].name+" tried=yes --dry-run=server"), 0, "annotated")
	s.expectRun("", asController("annotate pv "+foreign+" tried=yes --dry-run=server"), 1, "only the volumes of its own namespaces")
	s.expectRun("", asController("auth can-i get secrets -n "+rig.Namespace), 0, "yes")
	for _, request := range []string{
		"get secrets -n " + rig.SystemNamespace, "list secrets -n default", "create pods -n default", "create pods --subresource=exec -n " + rig.Namespace,
	} {
		s.expectRun("", asController("auth can-i "+request), 1, "no\n")
	}
}
