package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

const (
	// Path is the folder of the repository that pgkeel reads.
	Path = "clusters"
	// StatusBranch is where pgkeel answers.
	StatusBranch = "pgkeel/status"

	sourceBranch = "main"
)

// Git is the repository that pgkeel follows.
type Git struct {
	// Clone is a work tree whose origin is the served repository's folder, so that any shell can push from it.
	Clone string

	bare string
	mu   sync.Mutex
}

// Files are the contents of files, by their paths in the repository. Nil contents delete a file.
type Files map[string][]byte

// Commit is a commit on the status branch.
type Commit struct{ Hash, Subject, Body string }

func (r *Rig) openGit(ctx context.Context) (*Git, error) {
	dir := filepath.Join(r.Lab.Dir, "git")
	g := &Git{Clone: filepath.Join(dir, siteName("clone", "-clone")), bare: filepath.Join(dir, repository)}
	if _, err := os.Stat(g.Clone); err != nil {
		if err := g.create(ctx); err != nil {
			return nil, err
		}
	}
	return g, r.serve(ctx, "git", gitAddress, serveGit, dir)
}

// serve runs this program again as a daemon that all sites share, unless one listens at that address.
func (r *Rig) serve(ctx context.Context, name, address string, args ...string) error {
	listens := func(ctx context.Context) error {
		conn, err := r.Lab.Dial(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	turn, err := tools.Lock(filepath.Join(r.Lab.Dir, name+".lock"))
	if err != nil {
		return err
	}
	defer turn.Close()
	if listens(ctx) == nil {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := r.Lab.Spawn(name, append([]string{self}, args...)...); err != nil {
		return err
	}
	return r.Await(ctx, "the "+name+" server", Short, listens)
}

func (g *Git) create(ctx context.Context) error {
	for _, args := range [][]string{
		{"init", "--bare", "--initial-branch", sourceBranch, g.bare},
		{"-C", g.bare, "config", "http.receivepack", "true"},
		{"init", "--initial-branch", sourceBranch, g.Clone},
		{"-C", g.Clone, "remote", "add", "origin", g.bare},
		{"-C", g.Clone, "config", "user.name", "pgkeel lab"},
		{"-C", g.Clone, "config", "user.email", "lab@example.com"},
	} {
		if _, err := git(ctx, args...); err != nil {
			return err
		}
	}
	_, err := g.Push(ctx, "Start the fleet", Files{Path + "/README.md": []byte("pgkeel runs what this folder declares.\n")})
	return err
}

// Push commits files to the source branch. It returns the short revision, or "" if they were so already.
func (g *Git) Push(ctx context.Context, subject string, files Files) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, contents := range files {
		if err := write(filepath.Join(g.Clone, name), contents); err != nil {
			return "", err
		}
	}
	if changes, err := git(ctx, "-C", g.Clone, "status", "--porcelain"); err != nil || changes == "" {
		return "", err
	}
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--message", subject}, {"push", "--set-upstream", "origin", sourceBranch}} {
		if _, err := git(ctx, append([]string{"-C", g.Clone}, args...)...); err != nil {
			return "", err
		}
	}
	return git(ctx, "-C", g.Clone, "rev-parse", "--short=7", "HEAD")
}

func write(path string, contents []byte) error {
	if contents == nil {
		return os.RemoveAll(path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, contents, 0o600)
}

// Example reads a repository under examples.
func (r *Rig) Example(name string) (Files, error) {
	tree, files := os.DirFS(filepath.Join(r.Root, "examples", name)), Files{}
	return files, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = fs.ReadFile(tree, path)
		}
		return err
	})
}

// StatusLog lists the status branch's commits, oldest first. It is empty before the branch exists.
func (g *Git) StatusLog(ctx context.Context) ([]Commit, error) {
	out, err := git(ctx, "-C", g.bare, "log", "--reverse", "-z", "--format=%h%n%s%n%b", "--ignore-missing", StatusBranch, "--")
	var commits []Commit
	for entry := range strings.SplitSeq(out, "\x00") {
		if parts := strings.SplitN(entry, "\n", 3); len(parts) == 3 {
			commits = append(commits, Commit{parts[0], parts[1], parts[2]})
		}
	}
	return commits, err
}

// StatusFile reads a file at the tip of the status branch.
func (g *Git) StatusFile(ctx context.Context, name string) (string, error) {
	return git(ctx, "-C", g.bare, "show", StatusBranch+":"+name)
}

// Timeline reads the status commits made after some moment.
type Timeline struct {
	rig  *Rig
	seen int
}

// Timeline starts at the present.
func (r *Rig) Timeline(ctx context.Context) (Timeline, error) {
	commits, err := r.Git.StatusLog(ctx)
	return Timeline{r, len(commits)}, err
}

// Commits lists the commits so far, oldest first.
func (t Timeline) Commits(ctx context.Context) ([]Commit, error) {
	commits, err := t.rig.Git.StatusLog(ctx)
	return commits[min(t.seen, len(commits)):], err
}

// Await waits for a commit whose subject holds all the fragments.
func (t Timeline) Await(ctx context.Context, fragments ...string) (found Commit, err error) {
	err = t.rig.Await(ctx, fmt.Sprintf("a status commit that says %q", fragments), Short, func(ctx context.Context) error {
		commits, err := t.Commits(ctx)
		if err != nil {
			return err
		}
		for _, found = range commits {
			if !slices.ContainsFunc(fragments, func(f string) bool { return !strings.Contains(found.Subject, f) }) {
				return nil
			}
		}
		return errors.New("no new commit does")
	})
	return found, err
}

// git runs git free of the user's own settings, such as signing and hooks.
func git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, lab.Tool("git"), args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return Output(cmd)
}
