//go:build linux

package controller_test

import (
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/controller"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
)

func testRefusals(t *testing.T, s *site) {
	s.born()
	good := s.accepted()
	for _, bad := range []struct{ content, says string }{
		{s.spec("instances: 3", "instances: 5\n  replicas: 2"), "spec.replicas: unknown field"},
		{s.spec("1Gi", "512Mi"), "spec.storage: this moves the cluster to new volumes, and how much"},
		{s.spec("1Gi", "1Gi, class: fixed", "instances: 3", "instances: 1"), "spec.storage: this moves the cluster to new volumes, one instance at a time"},
		{s.spec("postgres:18", "postgres:17"), "spec.postgres.image: PostgreSQL 17 cannot open"},
		{"spec: [\n", "is not valid YAML"},
	} {
		s.push(specFile, bad.content)
		s.hear("shop: refused: " + specFile + ": " + bad.says)
	}
	s.awaitField("pgc/shop", `.status.conditions[?(@.type=="Accepted")].reason`, "Refused")
	s.want("pgc/shop", ".status.phase", "Ready")

	s.git.Commit("main", gittest.Files{
		"clusters/good.yaml":      s.spec("name: shop", "name: good"),
		"clusters/classless.yaml": s.spec("name: shop", "name: classless", "1Gi", "1Gi, class: none"),
		"clusters/outside.yaml":   s.spec(s.shop.Namespace, "default"),
	})
	start := s.told
	for _, text := range []string{"good: Creating", "there is no StorageClass none", "default is not among the chart's namespaces"} {
		s.told = start
		s.hear(text)
	}
	s.want("sts", ".items[*].metadata.name", "good shop")

	// What only the API server can refuse is refused before it is accepted.
	s.kubectl("create -f -", strings.ReplaceAll(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NS}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [statefulsets]}]}
  validations: [{expression: "object.spec.template.spec.containers[0].image != 'banned:NS'", message: not that image}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NS}
spec: {policyName: NS, validationActions: [Deny]}`, "NS", s.shop.Namespace))
	await(t, "the policy", func() bool {
		out, _ := s.run(t, "kubectl", "", "set", "image", "sts/shop", "postgres=banned:"+s.shop.Namespace, "--dry-run=server", "--namespace", s.shop.Namespace)
		return strings.Contains(out, "not that image")
	})
	s.push(specFile, s.spec("postgres:18", "banned:"+s.shop.Namespace))
	s.hear("shop: refused: " + specFile + ": StatefulSet shop: ")

	s.push(specFile, s.spec())
	s.hear("shop: no longer refused")
	if now := s.accepted(); *now.Spec.Instances != 3 || !now.Changed.Equal(good.Changed) {
		t.Errorf("heal was told %+v", now)
	}
}

func testClashes(_ *testing.T, s *site) {
	s.kubectl("create service clusterip shop-ro --tcp=80")
	s.kubectl("label svc/shop-ro pgkeel.dev/cluster=shop")
	s.kubectl("create -f -", `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-shop-1}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
	s.push(specFile, s.spec())
	s.hear("Service shop-ro exists and pgkeel did not make it")
	s.want("svc/shop-ro", ".spec.ports[*].port", "80")
	s.kubectl("delete svc/shop-ro")
	s.hear("PersistentVolumeClaim data-shop-1 exists and pgkeel did not make it")
	s.want("sts,svc,secret,pgc", ".items[*].metadata.name", "")
	s.kubectl("delete pvc/data-shop-1")
	s.hear("shop: Creating")
}

func testOrphans(_ *testing.T, s *site) {
	s.born()
	uid, good := s.get("sts/shop", ".metadata.uid"), s.git.Git("rev-parse", "main")

	s.git.Git("update-ref", "-d", "refs/heads/main")
	s.hear("refused: branch main does not exist")
	s.git.Commit("main", gittest.Files{"unrelated.txt": "a force-push with no history in common\n"})
	s.hear("shop: orphaned")
	s.kubectl("delete svc/shop-r")
	s.awaitField("svc/shop-r", ".spec.type", "ClusterIP")
	s.git.Git("update-ref", "refs/heads/main", good)
	s.hear("shop: declared again")
	s.want("sts/shop", ".metadata.uid", uid)

	s.push(specFile, gittest.Deleted)
	s.hear("shop: orphaned")
	s.kubectl("delete cm/shop-accepted")
	s.hear("shop: Gone")
	s.want("sts/shop", ".metadata.uid", uid)
	s.kubectl("delete sts/shop")
	s.settle()
	s.want("sts/shop", ".metadata.uid", "")
}

func testAppliedObject(t *testing.T, s *site) {
	s.git.Down.Store(true)
	s.restart()
	s.kubectl("apply -f -", s.spec(`"postgres:18"`, `"postgres:18", parameters: {max_connections: 50, huge_pages: off}`))
	s.awaitField("pgc/shop", ".status.phase", "Held")
	s.want("sts/shop", ".metadata.name", "")

	s.git.Down.Store(false)
	s.hear("shop: Creating at generation 1")
	if got := s.accepted().Spec.Postgres.Parameters; got["max_connections"] != "50" || got["huge_pages"] != "off" {
		t.Errorf("parameters %v", got)
	}
	s.becomeReady()
	s.hear("shop: Ready at generation 1")

	s.push(specFile, s.spec("instances: 3", "instances: 1"))
	s.hear("is not taken over")
	timeline := s.timeline()
	s.git.Down.Store(true)
	s.restart()
	s.kubectl("delete svc/shop-r")
	s.awaitField("svc/shop-r", ".spec.type", "ClusterIP")
	s.git.Down.Store(false)
	s.settle()
	if got := s.timeline(); len(got) != len(timeline) {
		t.Errorf("a restart added %q", got[len(timeline):])
	}
	s.push(specFile, gittest.Deleted)
	s.hear("no longer refused")
	s.kubectl(`patch pgc/shop --type=merge -p {"spec":{"failureTimeout":"soon"}}`)
	s.hear("shop: refused: spec.failureTimeout: must be a duration")
	s.want("pgc/shop", ".spec.instances", "3")
	s.want("pgc/shop", ".metadata.generation", "2")

	s.kubectl("delete pgc/shop")
	s.hear("shop: orphaned")
	s.want("sts/shop", ".spec.replicas", "3")
	s.want("pgc/shop", ".metadata.name", "")
}

// testNeverEmpty has Kubernetes lose everything, so that only the status branch remembers.
func testNeverEmpty(t *testing.T, s *site) {
	s.born()
	file := "clusters/" + s.shop.String() + ".yaml"
	report := s.git.Git("show", statusBranch+":"+file)
	s.stop()
	s.kubectl("delete sts/shop")
	s.kubectl("delete pods,pvc,cm,secret,pgc --all")
	s.start()
	s.hear("will not start empty: it has held data before, with system identifier " + systemID)
	s.want("sts,pvc", ".items[*].metadata.name", "")

	s.stop()
	s.kubectl("delete cm,pgc --all")
	s.git.Commit(statusBranch, gittest.Files{file: "<<<<<<<\n" + report})
	s.start()
	s.awaitAccepted("the obstacle", func(a api.Accepted) bool { return strings.Contains(a.Birth.Obstacle, "unreadable") })
	s.settle()
	if s.accepted().Birth.Allowed || !strings.HasPrefix(s.git.Git("show", statusBranch+":"+file), "<<<") {
		t.Error("an unreadable status file was taken for proof, or written over")
	}

	s.git.Commit(statusBranch, gittest.Files{file: gittest.Deleted})
	s.awaitField("sts/shop", ".spec.replicas", "3")
}

func testUninstall(t *testing.T, s *site) {
	s.born()
	s.kubectl("label namespace " + s.home + " pod-security.kubernetes.io/enforce=restricted")
	if out, err := s.run(t, "kubectl", "", "delete", "pods", "--all", "--namespace", s.home); err != nil {
		t.Fatal(out)
	}
	await(t, "the controller's pods to be admitted", func() bool {
		out, _ := s.run(t, "kubectl", "", "get", "pods", "--namespace", s.home, "-o", "jsonpath={.items[*].spec.containers[*].name}")
		return out == "sync heal sync heal"
	})
	s.stop()
	s.install()
	s.helm("upgrade", "pgkeel", "../../charts/pgkeel", "--namespace", s.home, "--reuse-values", "--set", "namespaces={"+s.shop.Namespace+"-other}")
	s.helm("uninstall", "pgkeel", "--namespace", s.home)
	s.want("namespace/"+s.shop.Namespace, ".status.phase", "Active")
	s.want("namespace/"+s.shop.Namespace+"-other", ".status.phase", "Active")
	s.want("sts/shop", ".spec.replicas", "3")
	s.want("crd/postgresclusters.pgkeel.dev", `.metadata.annotations.helm\.sh/resource-policy`, "keep")
}

func testHandOver(_ *testing.T, s *site) {
	s.born()
	uid := s.get("sts/shop", ".metadata.uid")
	s.push(specFile, gittest.Deleted)
	s.hear("shop: orphaned")
	s.kubectl("annotate pgc/shop pgkeel.dev/owner-")
	s.hear("shop: declared again")
	s.kubectl("apply -f -", s.spec("instances: 3", "instances: 5"))
	s.awaitAccepted("the applied spec", func(a api.Accepted) bool { return *a.Spec.Instances == 5 })
	s.want("sts/shop", ".metadata.uid", uid)
}

func testNamespaceTakenOut(t *testing.T, s *site) {
	s.born()
	s.push(operationFile, s.operation("move", "action: switchover", inAnHour))
	s.succeed()
	s.kubectl("annotate pgc/shop pgkeel.dev/paused=by-hand")
	s.awaitAccepted("the pause", func(a api.Accepted) bool { return a.Pause != nil })
	s.answer()
	s.hear("shop: paused")
	before := len(s.timeline())

	s.configure = func(o *controller.Options) { o.Bounds.Namespaces = []string{s.shop.Namespace + "-other"} }
	s.restart()
	s.hear("is not among the chart's namespaces")
	if file := s.git.Git("show", statusBranch+":"+status.File(s.shop)); !strings.Contains(file, "name: move") || !s.git.Has(statusBranch+":"+pause.File(s.shop)) {
		t.Errorf("the result or the flag is lost:\n%s", file)
	}
	s.configure = nil
	s.restart()
	s.hear("shop: Ready")
	if got := s.timeline()[before:]; len(got) != 2 || s.accepted().Pause == nil {
		t.Errorf("the timeline went on with %q", got)
	}
}
