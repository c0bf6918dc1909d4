//go:build linux

package controller_test

import (
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
)

// withBackup edits a spec. No pod runs here, so nothing ever asks the store.
func withBackup(fields string) []string {
	return []string{"instances: 3", "instances: 3\n  backup: {url: s3://backups/pg, endpoint: 'http://127.0.0.1:9'" + fields + "}"}
}

func (s *site) backUp() {
	now := time.Now().UTC().Truncate(time.Second)
	s.health.Archive = &api.Archive{Life: systemID, RestorableFrom: now, LastBackup: now}
	s.answer()
	s.hear("shop: the last backup is of")
}

// loseKubernetes leaves nothing of the cluster but what Git says.
func (s *site) loseKubernetes() {
	s.stop()
	s.kubectl("delete sts --all")
	s.kubectl("delete pods,pvc,cm,secret,svc,pgc --all")
	s.start()
}

func testRebirth(t *testing.T, s *site) {
	s.born(withBackup("")...)
	s.backUp()
	s.awaitField("pgc/shop", ".status.archive.life", systemID)
	for _, fields := range []string{"action: backup", "action: cutover", "action: restore, target: {point: before}, token: " + s.token()} {
		s.push("clusters/operations/"+fields[8:14]+".yaml", s.operation(fields[8:14], fields, inAnHour))
		if r := s.succeed(); (r.Action == api.Restore) != (r.Target.Point == "before") {
			t.Errorf("heal was asked for %+v", r)
		}
	}

	s.loseKubernetes()
	s.awaitField("sts/shop", ".spec.replicas", "3")
	s.bind("data-shop-0", "")
	s.settle()
	if a := s.accepted(); !a.Birth.Bare || a.Birth.Allowed || a.Birth.SystemID != systemID || len(a.Requests) > 0 {
		t.Errorf("on its way back it has %+v and %+v", a.Birth, a.Requests)
	}
	s.becomeReady()
	s.awaitAccepted("the end of the return", func(a api.Accepted) bool { return !a.Birth.Bare })

	s.git.Commit("main", gittest.Files{specFile: gittest.Deleted, operationFile: s.operation("end", "action: destroy, token: "+s.token(), inAnHour)})
	s.hear("shop: Destroyed")
	s.awaitField("pgc,sts,svc,secret,cm,pvc -l pgkeel.dev/cluster=shop", ".items[*].metadata.name", "")
	s.loseKubernetes()
	s.push(specFile, s.spec(withBackup("")...))
	s.hear("shop: Creating")
	if birth := s.accepted().Birth; !birth.Allowed || !slices.Equal(birth.Destroyed, []string{systemID}) {
		t.Errorf("the next life has %+v", birth)
	}
}

func testVerification(t *testing.T, s *site) {
	s.kubectl("label namespace " + s.shop.Namespace + " pod-security.kubernetes.io/enforce=restricted")
	// The status branch knows of a check long ago, so one is due.
	overdue := status.Report{Format: status.Format, Phase: api.Gone, Verification: &api.Verification{Time: time.Unix(1e9, 0), Succeeded: true}}
	s.stop()
	s.git.Commit(statusBranch, gittest.Files{status.File(s.shop): string(must(yaml.Marshal(overdue)))})
	s.push(specFile, s.spec(withBackup(", verify: '0 0 1 1 *'")...))
	s.start()
	s.hear("shop: Creating")
	s.becomeReady()
	s.hear("shop: Ready")
	s.want("pod/shop-verify", ".metadata.name", "")

	s.backUp()
	s.awaitField("pod/shop-verify", ".spec.containers[0].command[1]", "verify")
	s.awaitField("pods -l pgkeel.dev/cluster", ".items[*].metadata.name", "shop-0 shop-1 shop-2")
	volume := s.provision("shop-verify-data", "", "Retain")
	s.awaitField("pv/"+volume, policyField, "Delete")

	s.stop()
	s.kubectl("patch pod/shop-verify --subresource=status --patch-file=/dev/stdin",
		`{"status": {"phase": "Failed", "containerStatuses": [{"name": "verify", "state": {"terminated": {"exitCode": 1, "message": "base.tar is damaged"}}}]}}`)
	s.start()
	s.hear("shop: backup verification failed: base.tar is damaged")
	s.awaitField("pgc/shop", ".status.verification.succeeded", "false")
	s.awaitField("pod/shop-verify", ".metadata.name", "")
	s.awaitField("pv/"+volume, ".status.phase", "Released")

	timeline := s.timeline()
	s.restart()
	s.settle()
	if s.want("pod/shop-verify", ".metadata.name", ""); !slices.Equal(s.timeline(), timeline) {
		t.Errorf("the timeline grew to %q", s.timeline())
	}
}
