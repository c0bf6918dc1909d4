//go:build linux

package controller_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/gittest"
)

// awaitScope waits until heal is told of the scope, and has it answer.
func (s *site) awaitScope(scope api.Scope) {
	s.t.Helper()
	s.awaitAccepted(fmt.Sprintf("scope %q", scope), func(a api.Accepted) bool { return a.Pause.ScopeAt(time.Time{}) == scope })
	s.answer()
}

func (s *site) wantScope(scope api.Scope) {
	s.t.Helper()
	if got := s.accepted().Pause.ScopeAt(time.Time{}); got != scope {
		s.t.Fatalf("the scope is %q, want %q", got, scope)
	}
}

func testSourcePause(t *testing.T, s *site) {
	s.born()
	flag := "clusters/" + pause.File(s.shop)
	s.git.Commit("main", gittest.Files{flag: "reason: stocktaking\n", specFile: s.spec("instances: 3", "instances: 5")})
	s.hear("shop: paused (stocktaking)") // although heal is down
	s.wantScope(api.ScopeAll)
	s.answer()
	s.kubectl("delete svc/shop-r")
	s.push(flag, "reason: [broken\n")
	s.hear("refused: " + flag)
	s.restart()
	s.settle()
	s.wantScope(api.ScopeAll)
	s.want("svc/shop-r", ".metadata.name", "")

	s.push(flag, "scope: changes\n")
	s.awaitScope(api.ScopeChanges)
	s.hear("shop: paused, changes only")
	s.want("svc/shop-r", ".metadata.name", "shop-r")
	if n := *s.accepted().Spec.Instances; n != 3 {
		t.Errorf("a frozen spec went to %d instances", n)
	}

	revision := s.push(flag, gittest.Deleted)
	s.awaitScope("")
	s.hear("shop: resumed")
	s.hear("shop: Ready at " + revision)
	s.want("pdb/shop", ".spec.maxUnavailable", "2")

	// On a slow machine the time may pass before the flag is read, so only the end is certain.
	until := time.Now().Add(3 * time.Second)
	s.git.Commit("main", gittest.Files{"clusters/pause/all.yaml": "until: " + until.Format(time.RFC3339Nano), specFile: s.spec()})
	s.awaitAccepted("the end of the pause", func(a api.Accepted) bool { return *a.Spec.Instances == 3 })
	if a := s.accepted(); a.Pause != nil || a.Changed.Before(until) {
		t.Errorf("accepted %+v under a pause until %s", a, until)
	}
}

func testStatusPause(t *testing.T, s *site) {
	s.born()
	before := s.git.Git("rev-parse", statusBranch)
	s.git.Commit(statusBranch, gittest.Files{"pause/all.yaml": ""})
	s.awaitScope(api.ScopeAll)
	s.hear("shop: paused")

	for _, accident := range [][]string{{"refs/heads/" + statusBranch, before}, {"-d", "refs/heads/" + statusBranch}} {
		s.git.Git(append([]string{"update-ref"}, accident...)...)
		await(t, "the flag to be put back", func() bool { return s.git.Has(statusBranch + ":pause/all.yaml") })
		s.wantScope(api.ScopeAll)
	}

	s.stop()
	s.told = len(s.git.Subjects(statusBranch))
	s.git.Commit(statusBranch, gittest.Files{"pause": gittest.Deleted})
	s.start()
	s.awaitScope("")
	s.hear("shop: resumed")
}

func testAnnotationPause(t *testing.T, s *site) {
	const annotation = `.metadata.annotations.pgkeel\.dev/paused`
	mirror := statusBranch + ":" + pause.File(s.shop)
	s.born()
	s.git.Down.Store(true)
	s.kubectl("annotate pgc/shop pgkeel.dev/paused=outage")
	s.awaitScope(api.ScopeAll)
	s.git.Down.Store(false)
	s.hear("shop: paused (outage)")
	if !s.git.Has(mirror) {
		t.Fatal("the annotation is not mirrored")
	}
	s.kubectl("annotate pgc/shop pgkeel.dev/paused-")
	s.awaitScope("")
	s.hear("shop: resumed")
	if s.git.Has(mirror) {
		t.Fatal("the mirror outlived the annotation")
	}

	s.kubectl("annotate pgc/shop pgkeel.dev/paused=again")
	s.awaitScope(api.ScopeAll)
	s.hear("shop: paused (again)")
	s.git.Commit(statusBranch, gittest.Files{pause.File(s.shop): gittest.Deleted})
	s.awaitScope("")
	s.hear("shop: resumed")
	s.want("pgc/shop", annotation, "")

	s.kubectl("annotate pgc/shop pgkeel.dev/paused=third")
	s.awaitScope(api.ScopeAll)
	s.hear("shop: paused (third)")
	s.kubectl("delete pgc/shop")
	s.settle()
	s.wantScope(api.ScopeAll)
	s.kubectl("create -f -", s.spec())
	s.awaitField("pgc/shop", annotation, "third")
	s.wantScope(api.ScopeAll)
}

func testOperations(t *testing.T, s *site) {
	const file = "clusters/operations/move.yaml"
	expires := time.Now().Add(time.Hour)
	operation := func(name, action string, expires time.Time) string {
		return fmt.Sprintf("{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: %s}, spec: {cluster: %s, action: %s, instance: shop-1, expires: %q}}",
			name, s.shop, action, expires.Format(time.RFC3339))
	}
	s.born()
	s.push(file, operation("move", "switchover", expires))
	s.awaitAccepted("the request", func(a api.Accepted) bool { return len(a.Requests) == 1 })
	request := s.accepted().Requests[0]
	if request.Action != api.Switchover || request.Instance != "shop-1" {
		t.Errorf("heal was asked for %+v", request)
	}
	s.health.Results = []api.Result{{ID: request.ID, Name: request.Name, Succeeded: true, Message: "shop-1 is primary", Expires: request.Expires}}
	s.answer()
	s.hear("shop: operation move succeeded: shop-1 is primary")

	s.push(file, operation("end", "restore", expires))
	s.hear("restore is not available")
	s.push(file, operation("late", "switchover", time.Now().Add(-time.Minute)))
	s.hear("shop: operation late failed: it expired")

	// A revert brings the first one back, to a Kubernetes that has forgotten it.
	s.stop()
	s.kubectl("delete cm --all")
	s.push(file, operation("move", "switchover", expires))
	s.start()
	s.awaitAccepted("the spec", func(api.Accepted) bool { return true })
	s.settle()
	if requests := s.accepted().Requests; len(requests) > 0 {
		t.Errorf("asked again for %+v", requests)
	}
}
