package main

import (
	"os"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/status"
)

func TestStatusPutsTroubleFirst(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	p.want(0, "status", "prod/shop Ready 3/3 shop-0", "shop-0 primary")
	p.want(2, "status --status-branch other", "there is no branch other yet")

	down := asYAML(t, status.Report{Format: status.Format, Phase: api.Unavailable, Message: "no\x1b[2J quorum"})
	p.server.Commit(answers, gittest.Files{"clusters/test/shop.yaml": down, "clusters/test/new.yaml": "format: 99"})
	p.want(1, "status", "NOTES\ntest/new Unknown", "another version", "no [2J quorum\nprod/shop", "!\x1b")
	p.want(0, "status prod/", "!test/")
	p.want(2, "status shop", "could be prod/shop or test/shop")
	p.want(2, "status prod/shpo", "did you mean prod/shop?")
	p.want(2, "status prod", "write prod/")
	p.want(0, "__complete status test/", "test/new\ntest/shop\n:4")

	var got client.Status
	if p.decode("status test/shop", &got); got.Healthy || got.Clusters[0].Namespace != "test" || got.Clusters[0].Phase != api.Unavailable {
		t.Errorf("%+v", got)
	}
	p.server.Down.Store(true)
	p.want(2, "status", "503", "!Ready")
}

func TestStatusNeedsNoCloneAndMayLiveElsewhere(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	stranger := newPerson(t, t.TempDir())
	stranger.want(0, "status --remote "+p.server.URL, "prod/shop Ready")
	stranger.want(0, "wait --path clusters --remote "+p.server.URL+" --commit "+p.git("rev-parse", "HEAD"), "is live")

	other := gittest.New(t)
	other.Commit("fleet", gittest.Files{"clusters/prod/wiki.yaml": asYAML(t, ready(t, "", spec()))})
	p.write(".pgkeel/values.yaml", "\ufeffgit:\r\n  statusURL: "+other.URL+"\r\n  statusBranch: fleet\r\n")
	p.want(0, "status", "prod/wiki Ready", "!prod/shop")
}

func TestLogIsTheTimeline(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	writer := newPerson(t, t.TempDir())
	writer.git("clone", "--branch", answers, p.server.URL, ".")
	tell := func(message string) {
		writer.git("commit", "--allow-empty", "--message", message)
		writer.git("push")
	}
	tell("prod/shop: failover\n\nfence 20 ms\n\nSource-Revision: abc")
	tell("prod/wiki: Ready")

	p.want(0, "log", "UTC prod/shop: failover\n fence 20 ms\n", "prod/wiki: Ready", "!Source-Revision")
	p.want(0, "log -n 1", "prod/wiki", "!failover")
	p.want(0, "log --since 2099-01-01T00:00:00Z", "!prod/")
	p.want(2, "log prod/shpo", "did you mean prod/shop?")
	var entry client.Entry
	if p.decode("log shop -n 1", &entry); entry.Subject != "prod/shop: failover" || entry.Detail != "fence 20 ms" || entry.Revision != "abc" {
		t.Errorf("%+v", entry)
	}

	// A pipeline's clone has one commit of one branch.
	pipeline := newPerson(t, t.TempDir())
	pipeline.git("clone", "--depth=1", p.server.URL, ".")
	pipeline.want(0, "status")
	pipeline.want(0, "log", "failover")

	follower := p.start("log prod/wiki --follow")
	follower.hear("prod/wiki: Ready")
	p.server.Down.Store(true)
	follower.hear("trying again")
	p.server.Down.Store(false)
	tell("prod/shop: paused")
	tell("prod/wiki: Degraded")
	follower.hear("prod/wiki: Degraded")
	check(t, follower.cmd.Process.Signal(os.Interrupt))
	follower.end(0, "!prod/shop")
	if shallow := p.git("rev-parse", "--is-shallow-repository"); shallow != "false" {
		t.Error("the person's clone has become shallow")
	}
}

func TestStatusShowsTheArchive(t *testing.T) {
	t.Parallel()
	p := withFleet(t)
	p.want(0, "status", "!BACKUP")
	report, day := ready(t, "", spec()), time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	report.Archive = &api.Archive{Life: "7-ab", RestorableFrom: day, LastBackup: day.Add(time.Hour)}
	p.answer(report)
	p.want(0, "status", "LAST BACKUP", "2030-01-01 01:00 UTC", "7-ab 2030-01-01T00:00:00Z now -")
	report.Archive.Failing, report.Archive.RestorableUntil = "access denied", day.Add(2*time.Hour)
	p.answer(report)
	p.want(1, "status", "2030-01-01T00:00:00Z 2030-01-01T02:00:00Z")
}
