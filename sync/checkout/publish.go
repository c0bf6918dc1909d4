package checkout

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxRaces is how often a push may lose to someone else's.
const maxRaces = 10

// Change is a commit to be made.
type Change struct {
	Message string
	// Files are contents by name. A nil content deletes the file.
	Files map[string][]byte
}

// Edit works out a change from the files as they are. It may be asked again, if they change meanwhile.
type Edit func(files fs.FS) (Change, error)

// Publish commits a change on top of a branch as the server has it, and pushes it. It returns the commit, or ""
// if the branch was that way already. Nothing else of the clone's goes with it, whatever is checked out or staged.
func (r *Repository) Publish(ctx context.Context, b Branch, depth Depth, edit Edit) (string, error) {
	var lost string
	var refusal error
	for range maxRaces {
		tip, err := r.Fetch(ctx, b, depth)
		switch {
		case err != nil:
			return "", err
		case tip == "":
			return "", fmt.Errorf("branch %s does not exist", b.Name)
		case tip == lost:
			return "", refusal // nobody else has pushed, so it was no race
		}
		commit, err := r.commitOn(ctx, tip, edit)
		if commit == "" || err != nil {
			return "", err
		}
		if _, refusal = r.git(ctx, "push", "--quiet", "--no-follow-tags", "--", b.Remote, commit+":"+b.ref()); refusal == nil {
			r.keepUp(ctx, b, tip, commit)
			return commit, nil
		}
		lost = tip
	}
	return "", refusal
}

// keepUp moves a checkout that was level with the branch, so that the person's next push is not rejected.
func (r *Repository) keepUp(ctx context.Context, b Branch, from, to string) {
	if head, _ := r.Resolve(ctx, "HEAD"); head == from && r.currentBranch(ctx) == b.Name {
		// git declines if that would touch their work. They then pull, as after anyone's push.
		_, _ = r.git(ctx, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-squash", "--no-overwrite-ignore", to)
	}
}

// commitOn builds the commit in an index of its own.
func (r *Repository) commitOn(ctx context.Context, parent string, edit Edit) (string, error) {
	tree, err := r.Tree(ctx, parent)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	change, err := effective(tree, edit)
	if len(change.Files) == 0 || err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "pgkeel-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	// After a failure, the steps that remain do nothing.
	step := func(input string, args ...string) (out string) {
		if err == nil {
			cmd := r.command(ctx, args...)
			cmd.Env, cmd.Stdin = append(cmd.Env, "GIT_INDEX_FILE="+filepath.Join(dir, "index")), strings.NewReader(input)
			out, err = run(cmd)
		}
		return out
	}
	step("", "read-tree", parent)
	for name, content := range change.Files {
		entry := "0 " + parent // mode 0 removes the file, whatever the hash
		if content != nil {
			entry = "100644 " + step(string(content), "hash-object", "-w", "--stdin")
		}
		step(entry+"\t"+name+"\x00", "update-index", "-z", "--index-info")
	}
	args := []string{"commit-tree", step("", "write-tree"), "-p", parent}
	// Unlike commit, commit-tree does not look at this setting.
	if step("", "config", "--type=bool", "--default=false", "commit.gpgSign") == "true" {
		args = append(args, "--gpg-sign")
	}
	commit := step(change.Message+"\n", args...)
	return commit, err
}

// CommitHere makes a change in the work tree and commits it, and it alone, on the branch that is checked out.
// It returns the commit, or "" if the files were that way already.
func (r *Repository) CommitHere(ctx context.Context, edit Edit) (string, error) {
	root, err := os.OpenRoot(r.Root)
	if err != nil {
		return "", err
	}
	defer root.Close()
	change, err := effective(root.FS(), edit)
	if len(change.Files) == 0 || err != nil {
		return "", err
	}
	files := slices.Sorted(maps.Keys(change.Files))
	if dirty, err := r.git(ctx, append([]string{"status", "--porcelain", "--untracked-files=all", "--"}, files...)...); err != nil {
		return "", err
	} else if dirty != "" {
		return "", fmt.Errorf("that would overwrite changes which are not committed: %s", dirty)
	}
	if err := Write(root, change.Files); err != nil {
		return "", err
	}
	if _, err := r.git(ctx, append([]string{"add", "--"}, files...)...); err != nil {
		return "", err
	}
	if _, err := r.git(ctx, append([]string{"commit", "--quiet", "--only", "--message", change.Message, "--"}, files...)...); err != nil {
		return "", fmt.Errorf("%s is staged, but not committed: %w", strings.Join(files, ", "), err)
	}
	return r.Resolve(ctx, "HEAD")
}

// Write puts files into a work tree, and removes those whose content is nil.
func Write(root *os.Root, files map[string][]byte) error {
	for name, content := range files {
		err := root.MkdirAll(path.Dir(name), 0o777)
		if err == nil && content == nil {
			err = root.Remove(name)
		} else if err == nil {
			err = root.WriteFile(name, content, 0o666)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// effective is an edit without the files that are as it wants them.
func effective(files fs.FS, edit Edit) (Change, error) {
	change, err := edit(files)
	change.Files = maps.Clone(change.Files)
	maps.DeleteFunc(change.Files, func(name string, want []byte) bool {
		have, err := fs.ReadFile(files, name)
		return want != nil && err == nil && bytes.Equal(have, want)
	})
	return change, err
}
