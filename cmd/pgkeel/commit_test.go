package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
)

const shopFlag = "pause/prod/shop.yaml"

// lastChange is what the newest commit of a branch on the server did.
func (p person) lastChange(branch string) string {
	return p.server.Git("show", "--name-status", "--format=%s", branch)
}

// operation is the one that the newest commit on the server added.
func (p person) operation() (op api.Operation) {
	p.t.Helper()
	file := p.server.Git("show", "--name-only", "--format=", "main")
	check(p.t, yaml.UnmarshalStrict([]byte(p.server.Git("show", "main:"+file)), &op))
	return op
}

func TestACommitTakesNothingOfThePersonsWithIt(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	p.write("staged.txt", "private")
	p.git("add", "staged.txt")
	p.write(shopFile, bigger)
	work := p.git("status", "--porcelain")

	// From a checkout that is level with the server, which it then stays.
	p.want(0, "pause shop --no-wait -m stocktaking", "pushed", "clusters/"+shopFlag)
	if got := p.lastChange("main"); got != "Pause prod/shop: stocktaking\n\nA\tclusters/"+shopFlag {
		t.Error(got)
	}
	contains(t, p.read("clusters/"+shopFlag), "reason: stocktaking")
	p.want(0, "pause shop --no-wait -m stocktaking", "nothing to commit")

	// For a pull request, from a subdirectory.
	below := p
	below.dir = p.path("clusters")
	pushed := p.server.Git("rev-parse", "main")
	below.want(0, "resume shop --local", "not pushed")
	if got := p.git("show", "--name-status", "--format=%s"); got != "Resume prod/shop\n\nD\tclusters/"+shopFlag || p.server.Git("rev-parse", "main") != pushed {
		t.Error(got)
	}

	// That commit is not pushed, and must not be now.
	local := p.git("rev-parse", "HEAD")
	p.want(0, "switchover shop --no-wait")
	if p.server.Git("rev-parse", "main^") != pushed || p.git("rev-parse", "HEAD") != local || p.git("status", "--porcelain") != work {
		t.Errorf("the person's work has changed or left:\n%s", p.git("status"))
	}

	p.write("clusters/"+shopFlag, "reason: mine")
	p.want(2, "pause shop --local", "would overwrite changes")
}

func TestThePersonsCredentialsAndSigningKeyApply(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", "Basic")
			http.Error(w, "who is it?", http.StatusUnauthorized)
			return
		}
		p.server.ServeHTTP(w, r)
	}))
	t.Cleanup(guarded.Close)
	p.git("remote", "set-url", "origin", guarded.URL+"/fleet.git")
	p.want(2, "wait", "could not read Username")
	p.want(2, "status --remote "+strings.Replace(guarded.URL, "//", "//me:wrongword@", 1)+"/fleet.git", "Authentication failed", "!wrongword")

	key := filepath.Join(p.home, "key")
	p.tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	p.write(key+".signers", "test@example.com "+p.read(key+".pub"))
	p.write(filepath.Join(p.home, ".git-credentials"), strings.Replace(guarded.URL, "//", "//me:hunter2@", 1)+"\n")
	for name, value := range map[string]string{
		"credential.helper": "store", "commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key, "gpg.ssh.allowedSignersFile": key + ".signers",
	} {
		p.git("config", name, value)
	}
	p.want(0, "pause --all --no-wait")
	contains(t, p.git("verify-commit", p.server.Git("rev-parse", "main")), `Good "git" signature`)
}

func TestALostRaceIsRetriedAndARefusalIsNot(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	first := p.server.Git("rev-parse", "main")
	rival := p.server.Commit("main", gittest.Files{"README.md": "first past the post"})
	p.server.Git("update-ref", "refs/heads/main", first)
	p.write(".git/hooks/pre-push", "#!/bin/sh\nrm \"$0\"\ngit --git-dir='"+p.server.Dir+"' update-ref refs/heads/main "+rival+"\n")
	p.want(0, "pause shop --no-wait")
	if parent := p.server.Git("rev-parse", "main^"); parent != rival {
		t.Errorf("the pause follows %s, not the rival's commit", parent)
	}

	p.write(filepath.Join(p.server.Dir, "hooks/update"), "#!/bin/sh\ntest \"$1\" != refs/heads/main || { echo main is protected; exit 1; }\n")
	p.want(2, "pause --all", "main is protected")
	p.want(0, "pause --all --on-status-branch --no-wait")
	contains(t, p.lastChange(answers), "A\tpause/all.yaml")
}

func TestPauseAndResumeWaitForTheAnswer(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	report := ready(t, p.git("rev-parse", "HEAD"), spec())
	p.want(2, "pause shpo", "did you mean shop?")
	p.want(2, "pause prod/", "name one cluster")
	p.want(2, "pause shop --path elsewhere", "has no directory elsewhere")
	p.want(3, "pause shop --timeout 300ms", "what was pushed still stands")

	pause := p.start("pause shop --scope changes")
	pause.hear("not confirmed yet")
	report.Paused = &api.Pause{Scope: api.ScopeChanges}
	report.Flags = []status.Flag{{Place: status.SourceBranch, Pause: *report.Paused}}
	p.answer(report)
	pause.end(0, "paused, changes only")

	p.server.Commit("main", gittest.Files{"clusters/pause/prod/shop.yml": "", "clusters/pause/prod/shop2.yaml": ""})
	p.server.Commit(answers, gittest.Files{shopFlag: ""})
	p.want(2, "resume shop --local", "is on the status branch")
	resume := p.start("resume shop")
	resume.hear("not confirmed yet")
	contains(t, p.lastChange("main"), "D\tclusters/"+shopFlag, "D\tclusters/pause/prod/shop.yml", "!shop2")
	contains(t, p.lastChange(answers), "D\t"+shopFlag)
	report.Flags[0].Fleet = true
	p.answer(report)
	resume.end(1, "the whole fleet is paused")

	// A cluster can be paused before pgkeel has reported on it.
	p.server.Commit("main", gittest.Files{"clusters/wiki.yaml": spec("shop", "wiki")})
	var receipt client.Receipt
	if p.decode("pause wiki --no-wait", &receipt); len(receipt.Commits) != 1 || receipt.Commits[0].Files[0] != "clusters/pause/prod/wiki.yaml" {
		t.Errorf("%+v", receipt)
	}
}

func TestOperationsAreCheckedAndConfirmed(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	start := p.server.Git("rev-parse", "main")
	for line, want := range map[string]string{
		"switchover shop --to shop-0":                          "is the primary already",
		"rebuild shop --instance shop-7":                       "it has shop-0, shop-1, shop-2",
		"restart shop --expires -5m":                           "would have expired",
		"promote shop --powered-off wiki-0":                    "poweredOff: must be pods of the cluster",
		"promote shop --powered-off shop-0":                    "not confirmed",
		"promote shop --powered-off shop-0 --confirm prod/app": "not confirmed",
		"destroy shop --confirm prod/shop":                     "is still declared",
	} {
		p.want(2, line, want)
	}
	p.typed = "yes\n"
	p.want(2, "promote shop --powered-off shop-0", "lost for good", "not confirmed")
	if p.server.Git("rev-parse", "main") != start {
		t.Fatal("something was committed")
	}

	p.typed = "prod/shop\r\n"
	p.want(0, "promote shop --powered-off shop-0,shop-1 --no-wait")
	if s := p.operation().Spec; s.Action != api.Promote || s.Token != "tok-first" || len(s.PoweredOff) != 2 {
		t.Errorf("%+v", s)
	}
	rebuild := p.start("rebuild shop --instance shop-2")
	rebuild.hear("has no result yet")
	op := p.operation()
	if op.Spec.Action != api.Rebuild || op.Spec.Instance != "shop-2" || op.Spec.Token != "" {
		t.Errorf("%+v", op)
	}
	report := ready(t, start, spec())
	report.Operations = []api.Result{{ID: op.Request().ID, Succeeded: true}}
	p.answer(report)
	rebuild.end(0, "succeeded")
	p.want(0, "validate", "!warning")
}
