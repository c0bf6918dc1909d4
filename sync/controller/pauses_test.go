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

func testHaltedRollout(t *testing.T, s *site) {
	mirror := statusBranch + ":" + pause.File(s.shop)
	halt := func(image string) {
		s.push(specFile, s.spec("postgres:18", image))
		s.awaitAccepted("the image", func(a api.Accepted) bool { return a.Spec.Postgres.Image == image && a.Pause == nil })
		s.health.Halted = "shop-2 cannot pull " + image
		s.answer()
		s.awaitScope(api.ScopeChanges)
		s.hear("shop: paused (the rollout stopped: shop-2 cannot pull " + image + "), changes only")
		if !s.git.Has(mirror) {
			t.Fatal("no flag was committed")
		}
	}
	s.born()
	halt("postgres:18-typo")
	s.git.Commit(statusBranch, gittest.Files{pause.File(s.shop): gittest.Deleted})
	s.awaitScope("")
	s.hear("shop: resumed")
	s.restart()
	s.settle()
	s.wantScope("")

	halt("postgres:18-tpyo")
	s.health.Halted = ""
	s.push(specFile, s.spec())
	s.awaitScope("")
	s.hear("shop: resumed")
	s.want("sts/shop", ".spec.template.spec.containers[0].image", "postgres:18")
	if s.git.Has(mirror) {
		t.Error("the flag outlived the revert")
	}
}
