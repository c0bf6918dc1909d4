package remote

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/test/need"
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
	if err := os.WriteFile(filepath.Join(r.credentials, key), []byte(value+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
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
		{keyAuthority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), "authentication required"},
		{keyBearer, "the-bearer", ""},
		{keyToken, "a-stale-token", "authentication required"},
		{keyToken, "the-token", ""},
		{keyPassword, "the-password", ""},
	} {
		writeKey(t, r, step.key, step.value)
		if err := roundTrip(t, r); (err == nil) != (step.failure == "") || err != nil && !strings.Contains(err.Error(), step.failure) {
			t.Errorf("with %s: got %v, want %q", step.key, err, step.failure)
		}
	}
	if got := r.Scrub("the-token, https://u:p@host/x and password='a b' in text"); got != "***, https://***@host/x and password=*** in text" {
		t.Errorf("scrubbed to %q", got)
	}
}

// serveSSH runs real git for whoever holds the client's key.
func serveSSH(t *testing.T, client ssh.PublicKey, hostKeys ...ssh.Signer) string {
	program := need.Tool(t, "git")
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !slices.Equal(key.Marshal(), client.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	for _, key := range hostKeys {
		config.AddHostKey(key)
	}
	return listen(t, func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for incoming := range channels {
			session, requests, err := incoming.Accept()
			if err != nil {
				return
			}
			request := <-requests
			_ = request.Reply(true, nil)
			service, dir, _ := strings.Cut(string(request.Payload[4:]), " ")
			cmd := exec.Command(program, strings.TrimPrefix(service, "git-"), strings.Trim(dir, "'"))
			cmd.Stdout = session
			input := must(cmd.StdinPipe())
			go func() { _, _ = io.Copy(input, session); input.Close() }()
			_ = cmd.Run()
			_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
			session.Close()
		}
	})
}

func listen(t *testing.T, serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { serve(conn); conn.Close() }()
		}
	}()
	return listener.Addr().String()
}

func newKey() (signer ssh.Signer, private string) {
	_, key, _ := ed25519.GenerateKey(nil)
	return must(ssh.NewSignerFromKey(key)), string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))))
}

func TestSSHChecksHostKeys(t *testing.T) {
	client, identity := newKey()
	host, _ := newKey()
	// The server also has a key of a type that clients prefer and known_hosts does not list.
	address := serveSSH(t, client.PublicKey(), host, must(ssh.NewSignerFromKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))))
	r := must(New("ssh://git@"+address+gittest.New(t).Dir, t.TempDir()))
	for _, step := range []struct{ key, value, failure string }{
		{keyIdentity, identity, "needs the keys"},
		{keyKnownHosts, knownhosts.Line([]string{"git.example.com"}, host.PublicKey()), "key is unknown"},
		{keyKnownHosts, knownhosts.Line([]string{address}, client.PublicKey()), "key mismatch"},
		{keyKnownHosts, knownhosts.Line([]string{address}, host.PublicKey()), ""},
	} {
		writeKey(t, r, step.key, step.value)
		if err := roundTrip(t, r); (err == nil) != (step.failure == "") || err != nil && !strings.Contains(err.Error(), step.failure) {
			t.Errorf("with %s: got %v, want %q", step.key, err, step.failure)
		}
	}
}

func TestASilentSSHServerIsGivenUp(t *testing.T) {
	address := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	key, identity := newKey()
	r := must(New("ssh://git@"+address+"/fleet.git", t.TempDir()))
	writeKey(t, r, keyIdentity, identity)
	writeKey(t, r, keyKnownHosts, knownhosts.Line([]string{address}, key.PublicKey()))
	access := must(r.access(100 * time.Millisecond))
	_, err := r.into(newStore()).List(&git.ListOptions{Auth: access.auth, ProxyOptions: access.dialer})
	if err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyServersAreRemotes(t *testing.T) {
	for _, url := range []string{"", "/srv/fleet.git", "file:///srv/fleet.git", "git://git.example.com/fleet"} {
		if _, err := New(url, ""); err == nil {
			t.Errorf("%q was accepted", url)
		}
	}
}
