// Package checkout owns the use of a person's clone. It runs their git, so that their credential helpers, SSH
// configuration and signing keys apply, and it leaves their index and their unpushed commits alone.
package checkout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Repository is a clone.
type Repository struct {
	// Root is the top of the work tree.
	Root string
	// scratch says that it is bare, and lasts until Close.
	scratch bool
}

// Locate finds the clone that holds a directory, and the directory's path in it. Outside of any, it finds nil
// and the path from the root of the file system. It needs no git, which a pipeline that only validates may lack.
func Locate(dir string) (*Repository, string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, "", err
	}
	for root := dir; ; root = filepath.Dir(root) {
		path, err := filepath.Rel(root, dir)
		if _, missing := os.Stat(filepath.Join(root, ".git")); missing == nil {
			return &Repository{Root: root}, filepath.ToSlash(path), err
		}
		if root == filepath.Dir(root) {
			return nil, filepath.ToSlash(path), err
		}
	}
}

// Create makes a new repository in a directory, on a branch. The branch's remote, if it has one, becomes origin.
func Create(ctx context.Context, dir string, b Branch) error {
	r := &Repository{Root: dir}
	_, err := r.git(ctx, "init", "--quiet", "--initial-branch="+b.Name)
	if err == nil && b.Remote != "" {
		_, err = r.git(ctx, "remote", "add", "--", "origin", b.Remote)
	}
	return err
}

// Scratch stands in for a clone where there is none. Its remotes are URLs.
func Scratch(ctx context.Context) (*Repository, error) {
	dir, err := os.MkdirTemp("", "pgkeel-")
	if err != nil {
		return nil, err
	}
	r := &Repository{Root: dir, scratch: true}
	if _, err := r.git(ctx, "init", "--quiet", "--bare"); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close removes a scratch repository.
func (r *Repository) Close() {
	if r.scratch {
		os.RemoveAll(r.Root)
	}
}

// Resolve finds the commit that a revision such as HEAD~2 names.
func (r *Repository) Resolve(ctx context.Context, revision string) (string, error) {
	hash, err := r.git(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if saidNo(err) && revision == "HEAD" {
		return "", errors.New("nothing is committed here yet")
	} else if saidNo(err) {
		return "", fmt.Errorf("%s is not a commit of this clone; fetch it first", revision)
	}
	return hash, err
}

// MergeBase finds where two commits parted.
func (r *Repository) MergeBase(ctx context.Context, a, b string) (string, error) {
	hash, err := r.git(ctx, "merge-base", a, b)
	if saidNo(err) {
		return "", errors.New("the two revisions have no history in common; if the clone is shallow, fetch more of it")
	}
	return hash, err
}

// Since lists a commit and those that followed it up to the tip. It lists none if the tip does not hold it.
func (r *Repository) Since(ctx context.Context, commit, tip string) ([]string, error) {
	if _, err := r.git(ctx, "merge-base", "--is-ancestor", commit, tip); saidNo(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	later, err := r.git(ctx, "rev-list", commit+".."+tip)
	return append(strings.Fields(later), commit), err
}

// URL is the address of a remote, or "" if the clone has no such remote.
func (r *Repository) URL(ctx context.Context, remote string) string {
	url, _ := r.git(ctx, "config", "--get", "remote."+remote+".url")
	return url
}

// DefaultBranch is the remote's, or else the one that is checked out, or "".
func (r *Repository) DefaultBranch(ctx context.Context, remote string) string {
	prefix := "refs/remotes/" + remote + "/"
	ref, _ := r.git(ctx, "symbolic-ref", "--quiet", prefix+"HEAD")
	return cmp.Or(strings.TrimPrefix(ref, prefix), r.currentBranch(ctx))
}

func (r *Repository) currentBranch(ctx context.Context) string {
	branch, _ := r.git(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	return branch
}

func (r *Repository) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = r.Root, append(os.Environ(), "GIT_LITERAL_PATHSPECS=1")
	// A git that is killed outright leaves its lock files behind.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Second
	return cmd
}

func (r *Repository) git(ctx context.Context, args ...string) (string, error) {
	return run(r.command(ctx, args...))
}

func run(cmd *exec.Cmd) (string, error) {
	var out, complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &complaint
	// An SSH connection that is kept for reuse holds the pipes open after git has succeeded.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", &failure{command: cmd.Args[1], complaint: strings.TrimSpace(complaint.String()), cause: err}
	}
	return strings.TrimSpace(out.String()), nil
}

// failure leaves out git's arguments, since a URL among them may hold a password.
type failure struct {
	command, complaint string
	cause              error
}

func (f *failure) Unwrap() error { return f.cause }

func (f *failure) Error() string {
	if f.complaint == "" {
		return fmt.Sprintf("git %s: %v", f.command, f.cause)
	}
	return fmt.Sprintf("git %s: %s", f.command, f.complaint)
}

// saidNo tells git's answer to a question from its failure to give one.
func saidNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}
