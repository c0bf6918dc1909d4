package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/gittest"
)

// noise is content that does not compress.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{seed}).Read(data))
	return string(data)
}

// cost is the requests and bytes that something takes.
func cost(server *gittest.Repository, do func()) (requests, bytes int64) {
	requests, bytes = server.Requests.Load(), server.Bytes.Load()
	do()
	return server.Requests.Load() - requests, server.Bytes.Load() - bytes
}

func TestAMonorepoCostsWhatChanged(t *testing.T) {
	t.Parallel()
	for _, filters := range []string{"true", "false"} {
		server := gittest.New(t)
		server.Git("config", "uploadpack.allowFilter", filters)
		server.Import(gittest.History("main", 3000, 1000))
		server.Commit("main", gittest.Files{"video": noise(1, source.MaxFileSize+1), "edge": strings.Repeat("a", source.MaxFileSize), "spec": "1"})
		r := must(New(server.URL, ""))

		var tip *Snapshot
		if _, bytes := cost(server, func() { tip = must(update(t, r, Unborn())) }); (bytes < 100_000) != (filters == "true") {
			t.Errorf("with filters %s, the first fetch took %d bytes", filters, bytes)
		}
		if requests, _ := cost(server, func() { must(update(t, r, tip)) }); requests != 1 {
			t.Errorf("a poll that found nothing took %d requests", requests)
		}
		server.Commit("main", gittest.Files{"spec": "2"})
		if requests, bytes := cost(server, func() { tip = must(update(t, r, tip)) }); requests != 2 || bytes > 4000 {
			t.Errorf("one change took %d requests and %d bytes", requests, bytes)
		}
		_, err := tip.Open("video")
		if !errors.Is(err, source.ErrTooLarge) || len(must(fs.ReadFile(tip, "edge"))) != source.MaxFileSize ||
			string(must(fs.ReadFile(tip, "spec"))) != "2" || string(must(fs.ReadFile(tip, "d49/f999"))) != "version 2999" {
			t.Errorf("the files are wrong; the large one gives %v", err)
		}
	}
}

func TestAPushCostsTheSameAfterALongHistory(t *testing.T) {
	t.Parallel()
	var costs [2][2]int64
	for i, commits := range []int{10, 10_000} {
		server := gittest.New(t)
		server.Import(gittest.History("s", commits, 10))
		r := must(New(server.URL, ""))
		costs[i][0], costs[i][1] = cost(server, func() {
			must(r.Push(t.Context(), "s", must(r.Fetch(t.Context(), "s")), commit("one more", map[string][]byte{"d1/f1": {1}})))
		})
	}
	if short, long := costs[0], costs[1]; long[0] != short[0] || long[1] > short[1]*11/10 {
		t.Errorf("requests and bytes: %v after 10 commits, %v after 10,000", short, long)
	}
}

func TestAPushForAFleetSendsItsDirectoryOnce(t *testing.T) {
	t.Parallel()
	server, fleet := gittest.New(t), map[string][]byte{}
	for i := range 1000 {
		fleet[fmt.Sprint("clusters/prod/", i)] = []byte(fmt.Sprint(i))
	}
	r := must(New(server.URL, ""))
	tip := must(r.Push(t.Context(), "s", Unborn(), commit("the fleet", fleet)))
	var commits []Commit
	for i := range 100 {
		commits = append(commits, commit("one", map[string][]byte{fmt.Sprint("clusters/prod/", i): []byte(fmt.Sprint("new ", i))})...)
	}
	// The directory alone has more than 20,000 bytes.
	if _, bytes := cost(server, func() { must(r.Push(t.Context(), "s", tip, commits)) }); bytes > 100_000 {
		t.Errorf("100 commits took %d bytes", bytes)
	}
	if server.Git("fsck", "--strict"); server.Git("show", "s:clusters/prod/99") != "new 99" {
		t.Error("the last change is missing")
	}
}

func TestForcePushesAndMissingBranches(t *testing.T) {
	t.Parallel()
	server, ctx := gittest.New(t), t.Context()
	server.Git("config", "uploadpack.allowFilter", "true")
	r, tip := must(New(server.URL, "")), Unborn()
	var first string
	for _, step := range []struct {
		name     string
		do       func()
		want     string
		descends bool
	}{
		{"an empty repository", func() {}, "", false},
		{"another branch", func() { server.Commit("other", gittest.Files{"a": "unrelated"}) }, "", false},
		{"the first commit", func() { first = server.Commit("main", gittest.Files{"a": "1"}) }, "1", false},
		{"one commit", func() { server.Commit("main", gittest.Files{"a": "2"}) }, "2", true},
		{"a revert", func() { server.Commit("main", gittest.Files{"a": "1"}) }, "1", true},
		{"several", func() { server.Commit("main", gittest.Files{"a": "3"}); server.Commit("main", nil) }, "3", true},
		{"a merge with the old tip as its second parent's parent", func() {
			side := server.Git("commit-tree", "-m", "side", "-p", "main", "main^{tree}")
			server.Git("branch", "--force", "main", server.Git("commit-tree", "-m", "merge", "-p", first, "-p", side, "main^{tree}"))
		}, "3", true},
		{"a rewind", func() { server.Git("branch", "--force", "main", first) }, "1", false},
		{"a new history, the old one pruned", func() {
			server.Git("branch", "--force", "main", "other")
			server.Commit("main", nil)
			server.Git("gc", "--quiet", "--prune=now")
		}, "unrelated", false},
		{"a deleted branch", func() { server.Git("update-ref", "-d", "refs/heads/main") }, "", false},
	} {
		step.do()
		next := must(update(t, r, tip))
		content, _ := fs.ReadFile(next, "a")
		if descends := r.Descends(ctx, next, tip); string(content) != step.want || (next.Revision() == "") != (step.want == "") || descends != step.descends {
			t.Errorf("%s: got %q at %q, descends: %t", step.name, content, next.Revision(), descends)
		}
		tip = next
	}
}

func TestAServerThatHangsOrDropsMidPack(t *testing.T) {
	t.Parallel()
	repository := gittest.New(t)
	repository.Commit("main", gittest.Files{"a/b": noise(1, 100_000), "c/d": noise(2, 100_000)})
	var percent atomic.Int64
	var hang atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		whole := httptest.NewRecorder()
		repository.ServeHTTP(whole, request)
		body := whole.Body.Bytes()
		if request.Method == http.MethodPost {
			body = body[:len(body)*int(percent.Load())/100]
		}
		_, _ = w.Write(body)
		if w.(http.Flusher).Flush(); request.Method == http.MethodPost && hang.Load() {
			<-request.Context().Done()
		}
	}))
	defer server.Close()
	r := must(New(server.URL+"/fleet.git", ""))
	for cut, failure := range map[int64]string{0: "fetching main", 1: "cut short", 50: "cut short", 99: "cut short", 100: ""} {
		percent.Store(cut)
		_, err := update(t, r, Unborn())
		wantError(t, fmt.Sprintf("with %d%%", cut), err, failure)
	}
	percent.Store(50)
	hang.Store(true)
	r.limits.transfer = 300 * time.Millisecond
	_, err := update(t, r, Unborn())
	wantError(t, "hanging", err, "fetching main: the server did not finish within 300ms")
}

func TestTheSizeOfACommitIsLimited(t *testing.T) {
	t.Parallel()
	server := gittest.New(t)
	r := must(New(server.URL, ""))
	r.limits.size = 1 << 20
	server.Commit("main", gittest.Files{"a": strings.Repeat("a", 700_000)})
	tip := must(update(t, r, Unborn()))
	server.Commit("main", gittest.Files{"b": strings.Repeat("a", 700_001)})
	for _, known := range []*Snapshot{tip, Unborn()} {
		_, err := update(t, r, known)
		wantError(t, "fetching", err, "add up to more than 1 MiB")
	}
}

// samplePack is a commit of two files in two directories.
func samplePack() *draft {
	d := &draft{pack: newPack(Unborn(), 1<<20)}
	if err := d.add(Commit{Files: map[string][]byte{"a/b": {1}, "c/d": {2}}}, DefaultAuthor); err != nil {
		panic(err)
	}
	return d
}

func TestNoMissingObjectLooksLikeADeletion(t *testing.T) {
	for hash := range samplePack().objects {
		d := samplePack()
		if _, ok := d.objects[hash]; !ok {
			hash = d.tip // which holds the time
		}
		delete(d.objects, hash)
		_, err := d.snapshot(d.tip)
		wantError(t, "without "+hash.String(), err, "the server did not send")
	}
}

func FuzzPack(f *testing.F) {
	f.Add(samplePack().encode().Bytes())
	server := gittest.New(f)
	server.Commit("main", gittest.Files{"a": noise(1, 200), "b": noise(1, 210)})
	for _, deltas := range []string{"--delta-base-offset", "--no-delta-base-offset"} {
		f.Add([]byte(server.Git("pack-objects", "--quiet", "--all", "--stdout", deltas)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p := newPack(Unborn(), 1<<20)
		if p.read(bytes.NewReader(data)) != nil {
			return
		}
		for hash, object := range p.objects {
			if s, err := p.snapshot(hash); err == nil && object.kind != plumbing.CommitObject || err == nil && s.size > p.limit {
				t.Errorf("%s, a %s, gave a snapshot of %d bytes", hash, object.kind, s.size)
			}
		}
	})
}
