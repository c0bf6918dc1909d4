//go:build linux

package controller_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/controller"
)

const dataClaims = "pvc data-shop-0 data-shop-1 data-shop-2"

func (s *site) bindAll(suffix string) []string {
	return []string{s.bind("data-shop-0", suffix), s.bind("data-shop-1", suffix), s.bind("data-shop-2", suffix)}
}

// intercept restarts sync behind a filter on its requests to the API server.
func (s *site) intercept(filter func(*http.Request, http.RoundTripper) (*http.Response, error)) {
	s.stop()
	s.configure = func(o *controller.Options) {
		o.Kubernetes.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) { return filter(r, next) })
		})
	}
	s.start()
}

func testEveryClaimDeleted(t *testing.T, s *site) {
	s.born(withBackup("")...)
	retained := s.bindAll("")
	s.awaitAccepted("the end of the birth", func(a api.Accepted) bool { return !a.Birth.Bare })

	// Kubernetes is quicker than sync, and the blank claims have volumes by the time that it looks.
	s.stop()
	var blank []string
	for _, instance := range s.health.Instances {
		s.discard(instance.Name)
		blank = append(blank, s.provision("data-"+instance.Name, "-blank", "Delete"))
	}
	s.health.Phase, s.health.Instances = api.Unavailable, []api.Instance{{Name: "shop-0", Blank: true}, {Name: "shop-1", Blank: true}, {Name: "shop-2"}}
	s.answer()
	s.start()
	s.hear("shop: Unavailable")
	s.want(dataClaims, ".items[*].spec.volumeName", strings.Join(blank, " "))

	s.health.Instances[2].Blank = true
	s.answer()
	await(t, "the retained volumes", func() bool {
		if s.accepted().Birth.Bare {
			t.Fatal("heal may restore from the bucket, although the volumes hold more")
		}
		return s.get(dataClaims, ".items[*].spec.volumeName") == strings.Join(retained, " ")
	})
	s.awaitField("pods", ".items[*].metadata.name", "shop-0 shop-1 shop-2")
	s.hear("shop: every claim was deleted")
	s.want("pv/"+blank[0], policyField, "Retain")
	s.becomeReady()
	s.awaitField("pv "+strings.Join(append(blank, retained...), " "), ".items[*]"+policyField, "Delete Delete Delete Retain Retain Retain")
}

// testInterruptedRebinding loses the claims in the middle of a replacement, and then a request.
func testInterruptedRebinding(t *testing.T, s *site) {
	s.born()
	retained := s.bindAll("")
	s.kubectl(`patch sts/shop -p {"metadata":{"finalizers":["example.com/wait"]}}`)
	s.push(specFile, s.spec("1Gi", "2Gi"))
	await(t, "the deletion", func() bool { return s.get("sts/shop", ".metadata.deletionTimestamp") != "" })
	s.awaitField("sts/shop", ".metadata.finalizers[*]", "example.com/wait")
	var creations atomic.Int32
	s.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/persistentvolumeclaims") && creations.Add(1) == 2 {
			return nil, http.ErrHandlerTimeout
		}
		return next.RoundTrip(r)
	})
	s.kubectl("delete pods,pvc --all")
	s.kubectl(`patch sts/shop --type=merge -p {"metadata":{"finalizers":null}}`)
	s.awaitField("pods", ".items[*].metadata.name", "shop-0 shop-1 shop-2")
	s.want(dataClaims, ".items[*].spec.volumeName", strings.Join(retained, " "))
}

func testPodLostWhileAddingWAL(_ *testing.T, s *site) {
	s.born()
	s.bindAll("")
	s.measure(1<<30, 50)
	s.push(specFile, s.spec("1Gi", "1Gi, wal: {size: 512Mi}"))
	s.awaitField("sts/shop", templates+editionField, "2 2")
	first := s.get("pod/shop-0", ".metadata.uid")

	s.kubectl("delete pod/shop-2")
	s.awaitField("pod/shop-2", ".spec.volumes[*].persistentVolumeClaim.claimName", "data-shop-2 wal-shop-2")
	s.want("pvc/wal-shop-2", editionField, "2")
	s.want("pod/shop-0", ".metadata.uid", first)

	// Kubernetes takes it for its own, once it gets that far.
	revived := s.get("pod/shop-2", ".metadata.uid")
	s.kubectl("delete pod/shop-0 pod/shop-1")
	s.awaitField("sts/shop", ".status.updatedReplicas", "3")
	s.want("pod/shop-2", ".metadata.uid", revived)
}
