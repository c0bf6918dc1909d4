//go:build linux

package controller_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/sync/controller"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/webhook"
)

// reconfigure restarts sync with keys in its Git Secret, and other options.
func (s *site) reconfigure(keys map[string]string, change func(*controller.Options)) {
	dir := s.t.TempDir()
	for key, value := range keys {
		check(os.WriteFile(filepath.Join(dir, key), []byte(value), 0o600))
	}
	s.configure = func(o *controller.Options) { o.Credentials = dir; change(o) }
	s.restart()
}

func testWebhooks(t *testing.T, s *site) {
	s.born()
	addresses := map[string]string{}
	s.reconfigure(map[string]string{webhook.Key: "the-secret"}, func(o *controller.Options) {
		o.Interval, o.PodIP, o.Webhooks = time.Hour, "127.0.0.1", must(net.Listen("tcp", "127.0.0.1:0"))
		addresses[o.Pod] = o.Webhooks.Addr().String()
	})
	holder := func() string {
		return s.kubectl("get --raw /apis/coordination.k8s.io/v1/namespaces/" + s.home + "/leases/pgkeel-sync")
	}
	await(t, "the first replica to lead", func() bool { return strings.Contains(holder(), "first@"+addresses["first"]) })
	s.replica("second")
	if webhook.Send(t.Context(), addresses["first"], "a-wrong-one") == nil {
		t.Error("a wrong signature was accepted")
	}
	// The poll at the start may find the first change. Only a webhook can bring the others.
	for i, replica := range []string{"first", "first", "second"} {
		image := fmt.Sprint("postgres:18.", i)
		s.push(specFile, s.spec("postgres:18", image))
		await(t, image+" by way of the "+replica, func() bool {
			check(webhook.Send(t.Context(), addresses[replica], "the-secret"))
			time.Sleep(200 * time.Millisecond)
			return s.accepted().Spec.Postgres.Image == image
		})
	}
}

func testSignatures(t *testing.T, s *site) {
	person, own := gittest.PGPKey(t), gittest.SSHKey(t, "ed25519", "")
	flag := "pause/" + s.shop.String() + ".yaml"
	s.reconfigure(map[string]string{"trustedKeys": person.Public, "signingKey": own.Private}, func(o *controller.Options) {
		o.Verify, o.Author = true, "The Keel <keel@example.com>"
	})
	s.git.CommitSigned(person, "main", gittest.Files{specFile: s.spec()})
	s.hear("shop: Creating")
	s.becomeReady()
	s.hear("shop: Ready")
	if author := s.git.Git("log", "-1", "--format=%an %ce", statusBranch); !s.git.Signed(own, statusBranch) || author != "The Keel keel@example.com" {
		t.Errorf("the status commit of %s is not signed", author)
	}

	unsigned := s.git.Commit("main", gittest.Files{specFile: s.spec("postgres:18", "postgres:18.1"), "clusters/" + flag: ""})
	s.hear("refused: main: commit " + unsigned[:7] + " is not signed")
	s.git.Commit(statusBranch, gittest.Files{flag: ""})
	s.hear("refused: status branch: commit")
	if a := s.accepted(); a.Pause != nil || a.Spec.Postgres.Image != "postgres:18" || s.git.Has(statusBranch+":"+flag) {
		t.Errorf("unsigned commits brought %+v", a)
	}

	s.git.CommitSigned(person, statusBranch, gittest.Files{flag: "reason: signed"})
	s.hear("shop: paused (signed)")
	s.stop()
	s.git.Commit(statusBranch, gittest.Files{flag: gittest.Deleted})
	s.start()
	s.hear("refused: status branch: commit")
	s.git.CommitSigned(person, "main", gittest.Files{"clusters/" + flag: gittest.Deleted})
	s.hear("fixed: main: commit")
	if s.accepted().Pause == nil || slices.Contains(s.timeline(), "resumed") {
		t.Error("an unsigned commit resumed")
	}
	s.git.CommitSigned(person, statusBranch, gittest.Files{flag: gittest.Deleted})
	s.awaitField("pgc/shop", ".spec.postgres.image", "postgres:18.1")
}

func testSeparateStatusRepository(t *testing.T, s *site) {
	source, status := s.git, gittest.New(t)
	s.reconfigure(nil, func(o *controller.Options) { o.URL, o.StatusURL = source.URL, status.URL })
	source.Commit("main", gittest.Files{specFile: s.spec()})
	s.git = status
	s.hear("shop: Creating")
	source.Down.Store(true)
	s.becomeReady()
	s.hear("shop: Ready")
	await(t, "word of the outage", func() bool { return status.Has(statusBranch + ":problems.yaml") })
	status.Commit(statusBranch, gittest.Files{"pause/all.yaml": ""})
	s.hear("shop: paused")
	if source.Has(statusBranch) {
		t.Error("the source repository has a status branch")
	}
}

func testLostRace(t *testing.T, s *site) {
	s.born()
	s.git.Git("config", "receive.denyNonFastForwards", "false")
	var theirs string
	raced := make(chan struct{})
	s.git.BeforePush.Store(new(sync.OnceFunc(func() {
		theirs = s.git.Commit(statusBranch, gittest.Files{"NOTES.md": "by a person"})
		close(raced)
	})))
	s.answer("the first event", "the second event")
	s.hear("the first event")
	s.hear("the second event")
	<-raced
	s.git.Git("merge-base", "--is-ancestor", theirs, statusBranch)
	if log := strings.Join(s.timeline(), "\n"); strings.Count(log, " event") != 2 || !s.git.Has(statusBranch+":NOTES.md") {
		t.Errorf("the timeline is\n%s", log)
	}
}

func testCommitPastTheLimits(t *testing.T, s *site) {
	s.born()
	good := s.git.Git("rev-parse", "main")
	s.git.Import(strings.NewReader("commit refs/heads/main\ncommitter t <t@example.com> 1 +0000\ndata 0\nfrom " + good +
		"\nD " + specFile + "\nM 644 inline " + strings.Repeat("d/", 1001) + "f\ndata 0\n"))
	s.hear("refused: fetching main: the commit is past pgkeel's limits")
	// A listing is a few hundred bytes, and that commit is tens of thousands.
	requests, bytes := s.git.Requests.Load(), s.git.Bytes.Load()
	await(t, "some polls", func() bool { return s.git.Requests.Load() > requests+5 })
	if each := (s.git.Bytes.Load() - bytes) / (s.git.Requests.Load() - requests); each > 2000 {
		t.Errorf("the commit is fetched again and again: %d bytes a request", each)
	}
	s.git.Git("branch", "--force", "main", good)
	s.hear("fixed: fetching main")
	if log := strings.Join(s.timeline(), "\n"); strings.Contains(log, "orphaned") {
		t.Errorf("the timeline is\n%s", log)
	}
}

func testHangingKustomization(t *testing.T, s *site) {
	s.born()
	var endless strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&endless, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: m%d}}\n", i)
	}
	s.git.Commit("main", gittest.Files{
		"clusters/a/kustomization.yaml": "resources: [endless.yaml]", "clusters/a/endless.yaml": endless.String(),
		"clusters/z/kustomization.yaml": "resources: [other.yaml]", "clusters/z/other.yaml": s.spec("shop", "other"),
	})
	s.hear("other: Creating")
	s.answer("an event meanwhile")
	s.hear("an event meanwhile")
	s.push("clusters/a/endless.yaml", s.spec("shop", "mended"))
	s.hear("mended: Creating")
	// Had anything waited for the build, its end would have been committed first.
	if log := strings.Join(s.git.Subjects(statusBranch), "\n"); strings.Contains(log, "refused") {
		t.Errorf("the log is\n%s", log)
	}
}
