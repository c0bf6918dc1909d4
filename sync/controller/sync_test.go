//go:build linux

package controller_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/sandbox"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == sandbox.Command {
		check(sandbox.Serve(os.Stdin, os.Stdout))
		return
	}
	m.Run()
}

func TestSync(t *testing.T) {
	p := startPlane(t)
	if out, err := p.run(t, "helm", "", "install", "crd", "../../charts/pgkeel", "--set", "git.url=http://127.0.0.1/none,namespaces={default}"); err != nil {
		t.Fatalf("helm: %v: %s", err, out)
	}
	await(t, "the CRD", func() bool { _, err := p.run(t, "kubectl", "", "get", "pgc"); return err == nil })
	for name, test := range map[string]func(*testing.T, *site){
		"push to Ready":          testPushToReady,
		"every field":            testEveryField,
		"restart and handover":   testRestartAndHandover,
		"journal":                testJournal,
		"drift":                  testDrift,
		"heal's fields":          testHealsFields,
		"refusals":               testRefusals,
		"clashes":                testClashes,
		"orphans":                testOrphans,
		"applied object":         testAppliedObject,
		"hand-over to kubectl":   testHandOver,
		"pause in the source":    testSourcePause,
		"pause on status branch": testStatusPause,
		"pause by annotation":    testAnnotationPause,
		"operations":             testOperations,
		"growth":                 testGrowth,
		"deleted namespace":      testMoveAndDeletedNamespace,
		"freeing":                testFreeing,
		"destroy":                testDestroy,
		"frozen destroyer":       testFrozenDestroyer,
		"rebirth":                testRebirth,
		"verification":           testVerification,
		"every claim deleted":    testEveryClaimDeleted,
		"interrupted rebinding":  testInterruptedRebinding,
		"pod lost adding WAL":    testPodLostWhileAddingWAL,
		"namespace taken out":    testNamespaceTakenOut,
		"role secrets":           testRoleSecrets,
		"others' secrets":        testOthersSecrets,
		"optional objects":       testOptionalObjects,
		"renewal":                testRenewal,
		"when removed":           testWhenRemoved,
		"halted rollout":         testHaltedRollout,
		"silent heal":            testSilentHeal,
		"never empty":            testNeverEmpty,
		"webhooks":               testWebhooks,
		"signatures":             testSignatures,
		"status repository":      testSeparateStatusRepository,
		"lost race":              testLostRace,
		"past the limits":        testCommitPastTheLimits,
		"hanging kustomization":  testHangingKustomization,
		"uninstall":              testUninstall,
		"command line":           testCommandLine,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p.site(t))
		})
	}
}

func testPushToReady(t *testing.T, s *site) {
	s.kubectl("label namespace " + s.shop.Namespace + " pod-security.kubernetes.io/enforce=restricted")
	revision := s.git.Commit("main", gittest.Files{
		"bases/shop/kustomization.yaml":    "resources: [shop.yaml]",
		"bases/shop/shop.yaml":             s.spec(", namespace: "+s.shop.Namespace, ""),
		"clusters/prod/kustomization.yaml": "{resources: [../../bases/shop], namespace: " + s.shop.Namespace + "}",
	})[:7]
	s.hear(s.shop.String() + ": Creating at " + revision)
	if a := s.accepted(); !a.Birth.Allowed || *a.Spec.Instances != 3 || a.Spec.FailureTimeout.Duration != api.DefaultFailureTimeout {
		t.Errorf("accepted %+v", a)
	}
	s.awaitField("pods -l pgkeel.dev/cluster=shop", ".items[*].metadata.name", "shop-0 shop-1 shop-2")
	s.want("pvc -l pgkeel.dev/cluster=shop", ".items[*].metadata.name", "data-shop-0 data-shop-1 data-shop-2")
	s.want("svc,secret,pdb", ".items[*].metadata.name", "shop-headless shop-r shop-ro shop-rw shop-app shop-ca shop-keyring shop-tls shop")
	s.want("svc/shop-rw", ".spec.selector", "")
	class := "sc/" + s.get("pvc/data-shop-0", ".spec.storageClassName")
	s.want(class, ".volumeBindingMode", "WaitForFirstConsumer")
	s.want(class, ".parameters.tier", "fast")

	s.becomeReady()
	s.hear(s.shop.String() + ": Ready at " + revision)
	s.kubectl("wait --for=condition=Ready pgc/shop")
	if table := strings.Join(strings.Fields(s.kubectl("get pgc")), " "); !strings.Contains(table, "shop Ready 3/3 shop-0") {
		t.Errorf("kubectl get pgc: %s", table)
	}
	if birth := s.accepted().Birth; birth.Allowed || birth.SystemID != systemID {
		t.Errorf("after the birth: %+v", birth)
	}
	file := s.git.Git("show", statusBranch+":clusters/"+s.shop.String()+".yaml")
	for _, line := range []string{"phase: Ready", "primary: shop-0", revision, systemID} {
		if !strings.Contains(file, line) {
			t.Errorf("the status file lacks %q:\n%s", line, file)
		}
	}
	if readme := s.git.Git("show", statusBranch+":README.md"); !strings.Contains(readme, "| Ready | 3/3 | shop-0 | "+revision) {
		t.Errorf("README.md:\n%s", readme)
	}

	// A new spec is Ready only once heal has seen it, and parameters replace no pod.
	template := s.get("sts/shop", ".spec.template")
	revision = s.push("bases/shop/shop.yaml", s.spec(`"postgres:18"`, `"postgres:18", parameters: {work_mem: 8MB}`))
	s.hear("shop: Updating at " + revision)
	s.answer()
	s.hear("shop: Ready at " + revision)
	s.want("sts/shop", ".spec.template", template)
}

// testEveryField fails if the CRD lags behind the types, since the API server then rejects the mirror.
func testEveryField(_ *testing.T, s *site) {
	const storage = "size: 1Gi, maxSize: 2Gi, provisioner: other.example.com, parameters: {a: b}, wal: {size: 1Gi, maxSize: 2Gi, class: standard}}"
	const pod = ".spec.template.spec"
	s.born("size: 1Gi}", storage+`
  failureTimeout: 2s
  rebuildAfter: 1h
  whenRemoved: orphan
  maintenance: {nights: {schedule: "0 2 * * *", timeZone: Europe/Berlin, length: 1h}}
  nodeSelector: {disk: ssd}
  tolerations: {databases: {key: db, operator: Exists, effect: NoExecute, tolerationSeconds: 5}}
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {}}]}}
  priorityClassName: high
  imagePullSecrets: {registry: true, unused: false}
  env: {A: {value: $(PGHOST)}, B: {secret: s, key: k}, C: {configMap: c, key: k}, D: {}}
  labels: {tier: gold}
  annotations: {example.com/note: text}
  resources: {requests: {cpu: 0.5}, limits: {memory: 1Gi}}`, `"postgres:18"`, `"postgres:18", hba: {a: host all all all reject}, parameters: {max_connections: 50, jit: false}`,
		"name: shop,", "name: shop, labels: {team: a},")
	s.want("pgc/shop", ".spec.postgres.parameters", `{"jit":"off","max_connections":"50"}`)
	s.want("pgc/shop", ".metadata.labels.team", "a")
	s.want("sts/shop", ".spec.template.spec.containers[0].resources.requests.cpu", "500m")
	s.want("sts/shop", pod+".containers[0].env[6:].value", "1073741824 $$(PGHOST)")
	s.want("sts/shop", pod+".containers[0].env[7:].valueFrom.*.name", "s c")
	extras := fmt.Sprintf("%[1]s.nodeSelector.disk}{%[1]s.tolerations[*].key}{%[1]s.priorityClassName}{%[1]s.imagePullSecrets[*].name}"+
		"{%[1]s.affinity.*.requiredDuringSchedulingIgnoredDuringExecution[*].topologyKey}{.spec.template.metadata.labels.tier}{.spec.template.metadata.annotations.*", pod)
	s.want("sts/shop", extras, "ssd"+"db"+"high"+"registry"+"rack"+"gold"+"text")

	s.push(specFile, s.spec("size: 1Gi}", storage))
	s.awaitField("sts/shop", ".spec.template.spec.containers[0].resources", "{}")
	s.awaitField("pgc/shop", ".spec.postgres.parameters", "")
	s.want("pgc/shop", ".metadata.labels.team", "")
	s.want("sts/shop", extras, "")

	s.push(specFile, s.spec("size: 1Gi}", storage+"\n  affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}"))
	s.hear("topologyKey")
}

func testSilentHeal(_ *testing.T, s *site) {
	renew := func(when time.Time) {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: names.HealLease}}
		lease.Spec.RenewTime = &metav1.MicroTime{Time: when}
		leases := s.kube.CoordinationV1().Leases(s.home)
		_ = leases.Delete(s.t.Context(), lease.Name, metav1.DeleteOptions{}) // at first there is none
		must(leases.Create(s.t.Context(), lease, metav1.CreateOptions{}))
	}
	s.born()
	s.health.Warnings, s.health.Waiting = []string{"shop-0 is 85% full"}, "a restart, until Sunday"
	s.answer()
	s.hear("shop: warning: shop-0 is 85% full")
	s.hear("shop: waiting: a restart, until Sunday")
	s.awaitField("pgc/shop", ".status.waiting", s.health.Waiting)
	s.want("pgc/shop", ".status.warnings[*]", s.health.Warnings[0])

	s.stop()
	renew(time.Now().Add(-time.Hour))
	s.start()
	s.hear("shop: Unknown: heal has fallen silent")
	s.awaitField("pgc/shop", `.status.conditions[?(@.type=="Ready")].status`, "False")
	renew(time.Now())
	s.hear("shop: Ready")
}

func testRestartAndHandover(t *testing.T, s *site) {
	s.born()
	s.answer("something happened")
	s.hear("something happened")
	s.settle()
	timeline, writes := s.timeline(), s.writes.Load()

	s.replica("second")
	s.stop()
	s.git.Commit("main", gittest.Files{specFile: gittest.Deleted, "clusters/moved/shop.yml": "# the same\n" + s.spec()})
	s.settle()
	if got := s.timeline(); !slices.Equal(got, timeline) {
		t.Errorf("the timeline grew from %q to %q", timeline, got)
	}
	if n := s.writes.Load() - writes; n > 2 {
		t.Errorf("%d writes, where only the file's new name was to be stored", n)
	}

	writes = s.writes.Load()
	s.settle()
	if n := s.writes.Load() - writes; n != 0 {
		t.Errorf("%d writes to an idle cluster", n)
	}
}

func testJournal(t *testing.T, s *site) {
	s.born()
	before := len(s.timeline())
	s.git.ReadOnly.Store(true)
	s.health.Phase, s.health.Message, s.health.Primary = api.Degraded, "shop-0 is missing", "shop-2"
	s.answer("failover shop-0 -> shop-2, node n1 lost, 1.7 s")
	s.awaitField("pgc/shop", ".status.primary", "shop-2")
	s.want("pgc/shop", `.status.conditions[?(@.type=="Ready")].status`, "False")
	s.health.Phase, s.health.Message = api.Ready, ""
	s.answer("shop-0 rejoined\nfrom postgres://app:hunter2@db", "another")
	s.awaitField("pgc/shop", ".status.phase", "Ready")
	s.git.Commit(statusBranch, gittest.Files{"NOTES.md": "someone got there first\n"})
	s.git.ReadOnly.Store(false)
	s.hear("another")
	s.hear("Ready")
	s.restart()
	s.settle()

	got := s.timeline()[before:]
	want := []string{
		"failover shop-0 -> shop-2, node n1 lost, 1.7 s", "Degraded: shop-0 is missing",
		"shop-0 rejoined from postgres://***@db", "another", s.timeline()[before-1],
	}
	if !slices.Equal(got, want) {
		t.Errorf("the timeline is %q, want %q", got, want)
	}
	if !s.git.Has(statusBranch + ":NOTES.md") {
		t.Error("a person's commit was lost")
	}
}

func testDrift(_ *testing.T, s *site) {
	s.born()
	s.git.Down.Store(true)
	s.restart()
	s.kubectl("delete svc/shop-ro")
	s.awaitField("svc/shop-ro", ".spec.ports[0].port", "5432")

	password, authority := s.get("secret/shop-app", ".data.password"), s.get("secret/shop-ca", `.data.ca\.key`)
	s.kubectl("delete secret/shop-app secret/shop-ca cm/shop-accepted pgc/shop")
	s.awaitField("secret/shop-app", ".data.password", password)
	s.awaitField("secret/shop-ca", `.data.ca\.key`, authority)
	s.awaitAccepted("the ConfigMap", func(a api.Accepted) bool { return a.Birth.SystemID == systemID })
	s.awaitField("pgc/shop", ".status.primary", "shop-0")

	for _, edit := range []struct{ object, command, field string }{
		{"svc/shop-r", `patch --type=merge -p {"spec":{"ports":[{"name":"postgres","port":1}]}}`, ".spec.ports"},
		{"svc/shop-r", `patch -p {"spec":{"selector":{"more":"keys"}}}`, ".spec.selector"},
		{"svc/shop-r", `patch -p {"metadata":{"labels":null}}`, ".metadata.labels"},
		{"sts/shop", `set env --containers=postgres EXTRA=1`, ".spec.template"},
		{"sts/shop", `patch -p {"spec":{"updateStrategy":{"type":"RollingUpdate"}}}`, ".spec.updateStrategy"},
		{"pdb/shop", `patch --type=merge -p {"spec":{"maxUnavailable":3}}`, ".spec"},
		{"pgc/shop", `patch --type=merge -p {"spec":{"instances":1,"postgres":{"parameters":{"a":"b"}}}}`, ".spec"},
		{"cm/shop-accepted", `patch -p {"data":{"accepted.json":"{}"}}`, ".data"},
	} {
		before := s.get(edit.object, edit.field)
		verb, flags, _ := strings.Cut(edit.command, " -")
		s.kubectl(verb + " " + edit.object + " -" + flags)
		s.awaitField(edit.object, edit.field, before)
	}
}

func testHealsFields(_ *testing.T, s *site) {
	s.born()
	s.kubectl(`patch sts/shop -p {"spec":{"replicas":4}}`)
	s.kubectl(`patch svc/shop-rw -p {"spec":{"selector":{"pod":"shop-1"},"publishNotReadyAddresses":false}}`)
	s.push(specFile, s.spec("instances: 3", "instances: 1", "postgres:18", "postgres:18.1"))
	s.awaitField("sts/shop", ".spec.template.spec.containers[0].image", "postgres:18.1")
	s.awaitField("svc/shop-rw", ".spec.publishNotReadyAddresses", "true")
	s.want("sts/shop", ".spec.replicas", "4")
	s.want("svc/shop-rw", ".spec.selector.pod", "shop-1")

	// A new StatefulSet must not cut off a pod that may be the primary.
	s.awaitField("pod/shop-3", ".status.phase", "Pending")
	s.kubectl("delete sts/shop --cascade=orphan")
	s.awaitField("sts/shop", ".spec.replicas", "4")
}
