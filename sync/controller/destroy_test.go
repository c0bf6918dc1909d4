//go:build linux

package controller_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
)

const operationFile = "clusters/operations/ask.yaml"

var inAnHour = time.Now().Add(time.Hour)

func (s *site) operation(name, fields string, expires time.Time) string {
	return fmt.Sprintf("{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: %s}, spec: {cluster: %s, expires: %q, %s}}",
		name, s.shop, expires.Format(time.RFC3339), fields)
}

func (s *site) token() string {
	var report status.Report
	check(yaml.Unmarshal([]byte(s.git.Git("show", statusBranch+":"+status.File(s.shop))), &report))
	return report.Token
}

// succeed has heal carry out the next request.
func (s *site) succeed() api.Request {
	s.t.Helper()
	s.awaitAccepted("the request", func(a api.Accepted) bool { return len(a.Requests) == 1 })
	r := s.accepted().Requests[0]
	s.health.Results = append(s.health.Results, api.Result{ID: r.ID, Name: r.Name, Succeeded: true, Message: "done", Expires: r.Expires})
	s.answer()
	s.hear("shop: operation " + r.Name + " succeeded: done")
	return r
}

func testOperations(t *testing.T, s *site) {
	s.born()
	before, token := s.git.Git("rev-parse", statusBranch), s.token()
	rebuild := s.operation("anew", "action: rebuild, instance: shop-1", inAnHour)
	promote := s.operation("force", "action: promote, poweredOff: [shop-0], token: "+token, inAnHour)
	s.push(operationFile, rebuild)
	if r := s.succeed(); r.Action != api.Rebuild || r.Instance != "shop-1" || r.Since.IsZero() {
		t.Errorf("heal was asked for %+v", r)
	}
	s.push(operationFile, promote)
	if r := s.succeed(); !slices.Equal(r.PoweredOff, []string{"shop-0"}) || s.token() == token {
		t.Errorf("heal was asked for %+v, and the token is %s", r, s.token())
	}
	s.push(operationFile, s.operation("again", "action: promote, poweredOff: [shop-0], token: "+token, inAnHour))
	s.hear("shop: operation again failed: its token is not the one")
	s.push(operationFile, s.operation("late", "action: switchover", time.Now().Add(-time.Minute)))
	s.hear("shop: operation late failed: it expired")

	rewind := func() {
		s.git.Git("update-ref", "refs/heads/"+statusBranch, before)
		s.told = len(s.git.Subjects(statusBranch))
	}
	forget := func() { s.kubectl("delete cm --all") }
	for _, accident := range []struct {
		name string
		do   func()
	}{
		{"a revert", func() { s.push(operationFile, rebuild+"\n---\n"+promote) }},
		{"a rewound status branch", rewind},
		{"a rebuilt Kubernetes", forget},
		{"both at once", func() { rewind(); forget() }},
	} {
		s.stop()
		accident.do()
		s.start()
		s.awaitAccepted("the spec", func(api.Accepted) bool { return true })
		s.settle()
		if requests := s.accepted().Requests; len(requests) > 0 {
			t.Errorf("after %s, heal was asked again for %+v", accident.name, requests)
		}
	}
}

func testDestroy(t *testing.T, s *site) {
	s.born()
	dynamic, static := s.bind("data-shop-0", ""), s.bind("data-shop-1", "-static")
	destroy := "action: destroy, token: " + s.token()
	s.push(operationFile, s.operation("early", destroy, inAnHour))
	s.hear("operation early failed: the spec is still declared")

	// A claim holds the destruction up while the leader changes, the Operation is reverted and heal writes once more.
	s.kubectl(`patch pvc/data-shop-0 -p {"metadata":{"finalizers":["example.com/wait"]}}`)
	end := s.operation("end", destroy, inAnHour)
	s.git.Commit("main", gittest.Files{specFile: gittest.Deleted, operationFile: end})
	s.hear("shop: Destroying: operation end asked for it")
	s.awaitField("cm/shop-accepted", ".metadata.name", "")
	s.stop()
	s.push(operationFile, gittest.Deleted)
	s.answer()
	s.kubectl(`patch pvc/data-shop-0 --type=merge -p {"metadata":{"finalizers":null}}`)
	s.start()
	s.hear("shop: operation end succeeded")
	s.hear("shop: Destroyed: these volumes are yours to delete: " + static)
	s.awaitField("pgc,sts,pods,svc,pdb,secret,cm,pvc -l pgkeel.dev/cluster=shop", ".items[*].metadata.name", "")
	s.want("pv "+dynamic+" "+static, ".items[*]"+policyField, "Delete Retain")

	s.git.Commit("main", gittest.Files{specFile: s.spec(), operationFile: end})
	s.hear("shop: Creating")
	s.push(specFile, gittest.Deleted)
	s.hear("shop: orphaned")
	if a := s.accepted(); !a.Birth.Allowed || a.Pause != nil {
		t.Errorf("the new life has %+v", a)
	}
}

func testWhenRemoved(_ *testing.T, s *site) {
	throwaway := []string{"instances: 3", "instances: 3\n  whenRemoved: destroy"}
	s.born(throwaway...)
	s.push(specFile, gittest.Deleted)
	s.hear("not destroyed: the render came out empty")
	other := s.spec("name: shop", "name: other", "instances: 3", "instances: 0")
	s.push("clusters/other.yaml", other)
	s.hear("other: Creating")
	without := s.git.Git("rev-parse", "main")

	for _, accident := range []struct {
		says string
		do   func()
	}{
		{"the render came out empty", func() { s.push(specFile, "") }},
		{"the revision has faults", func() {
			s.git.Commit("main", gittest.Files{specFile: gittest.Deleted, "clusters/moved.yaml": "spec: ["})
		}},
		{"the branch may have been rewritten", func() { s.git.Git("update-ref", "refs/heads/main", without) }},
	} {
		s.push(specFile, s.spec(throwaway...))
		s.hear("shop: declared again")
		accident.do()
		s.hear("not destroyed: " + accident.says)
	}
	s.push(specFile, s.spec(throwaway...))
	s.hear("shop: declared again")
	s.push(specFile, gittest.Deleted)
	s.hear("shop: Destroyed")
	s.want("sts", ".items[*].metadata.name", "other")
}

// testFrozenDestroyer has a leader wake up in the middle of a destruction that another has long finished.
func testFrozenDestroyer(t *testing.T, s *site) {
	s.born()
	accepted := must(s.kube.CoreV1().ConfigMaps(s.shop.Namespace).Get(t.Context(), s.shop.Accepted(), metav1.GetOptions{}))
	s.awaitField("pvc/data-shop-0", ".status.phase", "Pending")
	s.kubectl(`patch pvc/data-shop-0 -p {"metadata":{"finalizers":["example.com/wait"]}}`)
	var freeze atomic.Bool
	frozen, thaw := make(chan struct{}), make(chan struct{})
	s.intercept(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		// The first request of a pass in which no step is half done.
		if strings.HasSuffix(r.URL.Path, "/postgresclusters/shop") && r.Method == http.MethodGet && freeze.CompareAndSwap(true, false) {
			close(frozen)
			<-thaw
		}
		return next.RoundTrip(r)
	})
	s.git.Commit("main", gittest.Files{specFile: gittest.Deleted, operationFile: s.operation("end", "action: destroy, token: "+s.token(), inAnHour)})
	s.hear("shop: Destroying")
	s.awaitField("cm/shop-accepted", ".metadata.name", "")
	freeze.Store(true)
	s.kubectl("delete pgc/shop")
	<-frozen

	s.kubectl(`patch pvc/data-shop-0 --type=merge -p {"metadata":{"finalizers":null}}`)
	s.kubectl("delete cm/shop-tombstone cm/shop-record")
	accepted.ResourceVersion = ""
	accepted.Data[names.KeyAccepted] = strings.ReplaceAll(accepted.Data[names.KeyAccepted], systemID, "7000000000000000002")
	accepted.Data[names.KeyLedger] = strings.ReplaceAll(accepted.Data[names.KeyLedger], "tok-", "tok-new")
	reborn := must(s.kube.CoreV1().ConfigMaps(s.shop.Namespace).Create(t.Context(), accepted, metav1.CreateOptions{}))
	s.git.Commit("main", gittest.Files{specFile: s.spec(), operationFile: gittest.Deleted})
	close(thaw)

	s.awaitField("pgc/shop", ".spec.instances", "3")
	s.want("cm/shop-accepted", ".metadata.uid", string(reborn.UID))
}
