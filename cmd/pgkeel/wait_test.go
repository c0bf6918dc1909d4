package main

import (
	"os"
	"testing"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
)

var (
	bigger  = spec("1Gi", "2Gi")
	biggest = spec("1Gi", "3Gi")
)

func TestWaitBlocksUntilTheCommitIsLive(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	p.push("README.md", "It changes no cluster.")
	p.want(0, "wait", "is live")

	report := ready(t, p.push(shopFile, bigger), bigger)
	p.want(3, "wait --timeout 300ms", "is not live yet")
	interrupted := p.start("wait")
	interrupted.hear("waiting")
	check(t, interrupted.cmd.Process.Signal(os.Interrupt))
	interrupted.end(130)

	wait := p.start("wait")
	wait.hear("has not taken up the spec")
	p.server.Down.Store(true)
	wait.hear("trying again")
	p.server.Down.Store(false)
	for _, phase := range []api.Phase{api.Updating, api.Degraded} {
		report.Phase = phase
		p.answer(report)
		wait.hear("waiting: prod/shop: " + string(phase))
	}
	// Trouble holds up only the commit that may have caused it.
	p.push("README.md", "Neither does this.")
	p.want(0, "wait", "unchanged, but Degraded")
	report.Phase = api.Ready
	p.answer(report)
	wait.end(0, "is live")

	p.git("commit", "--allow-empty", "--message=not pushed")
	p.want(2, "wait", "push or merge it first")
}

func TestWaitFailsForWhatIsRefused(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	report := ready(t, p.git("rev-parse", "HEAD"), spec())
	p.push(shopFile, spec("size", "szie"))
	p.want(1, "wait", "did you mean size?", "has failed")

	// The refusal of the commit before is not this one's.
	report.Refused = "unknown field"
	p.answer(report)
	revision := p.push(shopFile, bigger)
	wait := p.start("wait")
	wait.hear("has not taken up the spec")
	report.Refused, report.RefusedDigest = "it cannot grow", digestOf(t, bigger)
	p.answer(report)
	wait.end(1, "refused: it cannot grow")

	report = ready(t, revision, bigger)
	report.Flags = []status.Flag{{Place: status.Rollout, Pause: api.Pause{Scope: api.ScopeChanges, Reason: "the rollout stopped"}}}
	p.answer(report)
	p.want(1, "wait", "the rollout stopped")

	p.answer(ready(t, revision, bigger))
	unsigned := p.push(shopFile, biggest)
	p.server.Commit(answers, gittest.Files{"problems.yaml": "{format: 1, problems: ['main: commit " + unsigned[:7] + " is not signed']}"})
	p.want(1, "wait", "is not signed")

	p.push(shopFile, bigger)
	p.push("clusters/wiki.yaml", "{")
	p.want(1, "wait", "clusters/wiki.yaml: is not valid YAML")
	p.want(1, "wait prod/wiki", "clusters/wiki.yaml")
	p.want(0, "wait prod/shop")
	p.push("README.md", "Someone else's fault is not this commit's.")
	p.want(0, "wait --since HEAD~1")
}

func TestWaitFollowsACommitThatIsOvertaken(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	first := ready(t, p.git("rev-parse", "HEAD"), spec())
	p.push(shopFile, bigger)
	pipeline := newPerson(t, t.TempDir())
	pipeline.git("clone", "--depth=1", p.server.URL, ".")

	wait := pipeline.start("wait")
	wait.hear("has not taken up the spec")
	later := p.push(shopFile, biggest)
	wait.hear("overtaken by " + later[:7])
	p.answer(ready(t, later, biggest))
	wait.end(0, "a later commit has replaced")
	var arrival client.Arrival
	if pipeline.decode("wait", &arrival); arrival.State != client.Overtaken || len(arrival.Verdicts) != 1 {
		t.Errorf("%+v", arrival)
	}

	first.Refused, first.RefusedDigest = "too big", digestOf(t, biggest)
	p.answer(first)
	pipeline.want(1, "wait", "overtaken by "+later[:7]+": refused: too big")

	// The controller may have seen the good commit, and be about to say so.
	first.Refused, first.RefusedDigest = "", ""
	p.answer(first)
	p.push(shopFile, spec("size", "szie"))
	wait = pipeline.start("wait")
	wait.hear("waiting")
	p.answer(ready(t, pipeline.git("rev-parse", "HEAD"), bigger))
	wait.end(0, "is live\n")
}

func TestWaitCoversRemovalsFlagsAndOperations(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	report := ready(t, p.git("rev-parse", "HEAD"), spec())

	p.want(0, "restart shop --no-wait")
	wait := p.start("wait")
	wait.hear("has no result yet")
	report.Operations = []api.Result{{ID: p.operation().Request().ID, Message: "no way"}}
	p.answer(report)
	wait.end(1, "failed: no way")

	// The file that is left lying about fails no later commit.
	p.push("clusters/pause/all.yaml", "")
	wait = p.start("wait")
	wait.hear("the pause is not confirmed")
	report.Flags = []status.Flag{{Place: status.SourceBranch, Fleet: true, Pause: api.Pause{Scope: api.ScopeAll}}}
	p.answer(report)
	wait.end(0)

	p.push(shopFile, gittest.Deleted)
	wait = p.start("wait")
	wait.hear("has not noticed the removal")
	report.Orphaned = true
	p.answer(report)
	wait.end(0, "orphaned")

	p.push("clusters/pause/prod/shpo.yaml", "")
	p.want(1, "wait", "prod/shpo: a pause flag or an Operation names it")
}
