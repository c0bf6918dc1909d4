// Package gittest owns a Git server for tests: real git behind HTTP on loopback, and a person who pushes to it.
package gittest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pgkeel/pgkeel/test/need"
)

// Deleted is the content that deletes a file.
const Deleted = "\x00deleted"

// Files are contents by name.
type Files map[string]string

// Repository is a bare repository and its server.
type Repository struct {
	// Dir is the bare repository, and URL its address.
	Dir, URL string
	// Down makes the server fail every request, and ReadOnly every push.
	Down, ReadOnly atomic.Bool
	// Requests counts what the server is asked, and Bytes what goes to and fro in the bodies.
	Requests, Bytes atomic.Int64
	// BeforePush, unless nil, runs when a push has arrived and before git sees it.
	BeforePush atomic.Pointer[func()]

	t   testing.TB
	git string
}

// New serves an empty repository until the test ends.
func New(t testing.TB) *Repository {
	r := &Repository{t: t, git: need.Tool(t, "git"), Dir: filepath.Join(t.TempDir(), "fleet.git")}
	r.run(".", "init", "--bare", "--initial-branch=main", r.Dir)
	r.Git("config", "http.receivepack", "true")
	r.Git("config", "receive.fsckObjects", "true")
	r.Git("config", "receive.autogc", "false")
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL + "/fleet.git"
	return r
}

func (r *Repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if r.Down.Load() || r.ReadOnly.Load() && strings.Contains(request.URL.String(), "git-receive-pack") {
		http.Error(w, "unavailable", http.StatusServiceUnavailable)
		return
	}
	if before := r.BeforePush.Load(); before != nil && strings.HasSuffix(request.URL.Path, "git-receive-pack") {
		(*before)()
	}
	r.Requests.Add(1)
	request.Body = io.NopCloser(io.TeeReader(request.Body, countingWriter{httptest.NewRecorder(), &r.Bytes}))
	Backend(r.git, filepath.Dir(r.Dir))(countingWriter{w, &r.Bytes}, request)
}

// Backend serves the repositories in a directory with the given git.
func Backend(git, dir string) http.HandlerFunc {
	backend := cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	return func(w http.ResponseWriter, request *http.Request) {
		// CGI cannot take a chunked request.
		body, err := io.ReadAll(request.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, request)
	}
}

type countingWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	w.bytes.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}

// Git runs git in the bare repository and returns what it printed.
func (r *Repository) Git(args ...string) string {
	r.t.Helper()
	return r.run(r.Dir, args...)
}

func (r *Repository) run(dir string, args ...string) string {
	r.t.Helper()
	out, err := r.try(dir, args...)
	if err != nil {
		r.t.Fatalf("git %s: %v: %s", strings.Join(args, " "), err, out)
	}
	return out
}

func (r *Repository) try(dir string, args ...string) (string, error) {
	cmd := exec.Command(r.git, append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// Commit changes files on a branch, also while the server is down, and returns the new commit.
// A content that starts with "->" makes a symbolic link.
func (r *Repository) Commit(branch string, files Files) string {
	r.t.Helper()
	return r.CommitSigned(Key{}, branch, files)
}

// CommitSigned is Commit with a signature, unless the key is the zero value.
func (r *Repository) CommitSigned(key Key, branch string, files Files) string {
	r.t.Helper()
	work := r.t.TempDir()
	r.run(work, "init", "--initial-branch="+branch)
	for _, setting := range key.settings {
		r.run(work, "config", setting[0], setting[1])
	}
	if r.Has(branch) {
		r.run(work, "pull", r.Dir, branch)
	}
	for name, content := range files {
		if err := write(filepath.Join(work, name), content); err != nil {
			r.t.Fatal(err)
		}
	}
	r.run(work, "add", "--all")
	r.run(work, "commit", "--allow-empty", "--message=by a person")
	for {
		if _, err := r.try(work, "push", r.Dir, branch); err == nil {
			return r.run(work, "rev-parse", "HEAD")
		}
		r.run(work, "pull", "--rebase", r.Dir, branch)
	}
}

func write(name, content string) error {
	if content == Deleted {
		return os.RemoveAll(name)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if target, link := strings.CutPrefix(content, "->"); link {
		return os.Symlink(target, name)
	}
	return os.WriteFile(name, []byte(content), 0o644)
}

// Import adds commits that git fast-import reads from a stream.
func (r *Repository) Import(stream io.Reader) {
	r.t.Helper()
	cmd := exec.Command(r.git, "fast-import", "--quiet")
	cmd.Dir, cmd.Stdin = r.Dir, stream
	if out, err := cmd.CombinedOutput(); err != nil {
		r.t.Fatalf("git fast-import: %v: %s", err, out)
	}
}

// History is a stream of commits for Import, each of which rewrites one of so many files.
func History(branch string, commits, files int) io.Reader {
	var stream bytes.Buffer
	for i := range commits {
		content := fmt.Sprint("version ", i)
		fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter t <t@example.com> %d +0000\ndata 0\n", branch, 1e9+int64(i))
		fmt.Fprintf(&stream, "M 644 inline d%d/f%d\ndata %d\n%s\n", i%files%50, i%files, len(content), content)
	}
	return &stream
}

// Has says whether something exists: a branch, or "branch:file".
func (r *Repository) Has(object string) bool {
	_, err := r.try(r.Dir, "cat-file", "-e", object)
	return err == nil
}

// Subjects is the log of a branch, oldest first.
func (r *Repository) Subjects(branch string) []string {
	r.t.Helper()
	out := r.Git("log", "--reverse", "--format=%s", "--ignore-missing", branch, "--")
	return strings.FieldsFunc(out, func(c rune) bool { return c == '\n' })
}
