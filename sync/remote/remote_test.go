package remote

import (
	"crypto/rand"
	"encoding/pem"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/sync/gittest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func commit(subject string, files map[string][]byte) []Commit {
	return []Commit{{Message: subject + "\n", Time: time.Now(), Files: files}}
}

func writeKey(t *testing.T, r *Remote, key, value string) {
	if err := os.WriteFile(r.credentials.Path(key), []byte(value+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func certificate(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// wantError takes "" for success.
func wantError(t *testing.T, when string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %q", when, err, text)
	}
}

// update is one poll of main.
func update(t *testing.T, r *Remote, known *Snapshot) (*Snapshot, error) {
	listing, err := r.List(t.Context())
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	return listing.Fetch(t.Context(), "main", known)
}

// roundTrip pushes a new branch, and lists and fetches it.
func roundTrip(t *testing.T, r *Remote) error {
	branch := rand.Text()
	pushed, err := r.Push(t.Context(), branch, Unborn(), commit("first", map[string][]byte{"a/b": []byte("c")}))
	if err != nil {
		return err
	}
	if heads := must(r.Heads(t.Context())); heads[branch] != pushed.Revision() {
		t.Errorf("the heads are %v after pushing %s", heads, pushed.Revision())
	}
	if content := must(fs.ReadFile(must(r.Fetch(t.Context(), branch)), "a/b")); string(content) != "c" {
		t.Errorf("fetched %q", content)
	}
	return nil
}

func TestPushesAreNeverForced(t *testing.T) {
	server, ctx := gittest.New(t), t.Context()
	r := must(New(server.URL, ""))
	if heads, err := r.Heads(ctx); err != nil || len(heads) > 0 {
		t.Fatalf("an empty repository has heads %v, %v", heads, err)
	}
	// Git sorts the directory a after the file a.txt.
	first := must(r.Push(ctx, "s", Unborn(), commit("one", map[string][]byte{"a/b/c": {1}, "a.txt": {2}, "a-b/d": {}})))
	second := must(r.Push(ctx, "s", first, slices.Concat(commit("two", map[string][]byte{"a/b/c": nil}), commit("three", nil))))
	server.Commit("s", gittest.Files{"link": "->a.txt"})
	for _, stale := range []*Snapshot{Unborn(), first, second} {
		if _, err := r.Push(ctx, "s", stale, commit("lost", map[string][]byte{"x": {3}})); err == nil {
			t.Errorf("a push on top of %q succeeded", stale.Revision())
		}
	}
	tip := must(r.Fetch(ctx, "s"))
	if !tip.Follows(second) || tip.Follows(first) || must(tip.ReadDir("."))[2].Type().IsRegular() {
		t.Error("the fetched commit has the wrong parent, or shows a link as a file")
	}
	must(r.Push(ctx, "s", tip, commit("four", map[string][]byte{"a.txt": {1}})))

	server.Git("fsck", "--strict")
	if got := strings.Join(server.Subjects("s"), ", "); got != "one, two, three, by a person, four" {
		t.Errorf("the log is %s", got)
	}
	if got := server.Git("ls-tree", "-rt", "--name-only", "s"); got != "a-b\na-b/d\na.txt\nlink" {
		t.Errorf("the tree is %q", got)
	}
}

func TestHTTPSWithAPrivateAuthorityAndRotatedCredentials(t *testing.T) {
	repository := gittest.New(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if password == "the-token" || user == "robot" && password == "the-password" || r.Header.Get("Authorization") == "Bearer the-bearer" {
			repository.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	r := must(New(server.URL+"/fleet.git", t.TempDir()))
	for _, step := range []struct{ key, value, failure string }{
		{keyUsername, "robot", "certificate"},
		{keyAuthority, "not PEM", "ca.crt in the Git Secret: holds no certificate"},
		{keyAuthority, certificate(server), "authentication required"},
		{keyBearer, "the-bearer", ""},
		{keyToken, "a-stale-token", "authentication required"},
		{keyToken, "the-token", ""},
		{keyPassword, "the-password", ""},
	} {
		writeKey(t, r, step.key, step.value)
		wantError(t, "with "+step.key, roundTrip(t, r), step.failure)
	}
	if got := r.Scrub("the-token, https://u:p@host/x and password='a b' in text"); got != "***, https://***@host/x and password=*** in text" {
		t.Errorf("scrubbed to %q", got)
	}
}

func TestOnlyServersAreRemotes(t *testing.T) {
	for _, url := range []string{"", "/srv/fleet.git", "file:///srv/fleet.git", "git://git.example.com/fleet"} {
		if _, err := New(url, ""); err == nil {
			t.Errorf("%q was accepted", url)
		}
	}
}

func TestSiblingsScrubForEachOther(t *testing.T) {
	server := gittest.New(t)
	r := must(New(server.URL, ""))
	sibling := must(r.Sibling(server.URL, t.TempDir()))
	writeKey(t, sibling, keyToken, "the-other-token")
	must(sibling.Heads(t.Context()))
	if got := r.Scrub("the-other-token"); got != "***" {
		t.Errorf("scrubbed to %q", got)
	}
}
