// Package client owns a person's side of Git: what the command line reads from the two branches, and what it
// commits to them. It never talks to Kubernetes.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/checkout"
	"github.com/pgkeel/pgkeel/sync/sandbox"
)

const defaultRemote = "origin"

var errNoClone = errors.New("this is not a Git repository; run the command in a clone of the fleet's")

// Options say where things are. What they leave empty comes from the values file, or is the chart's default.
type Options struct {
	// Values is a file of the chart's values, in place of scaffold.ValuesFile.
	Values string
	// Remote and StatusRemote are names of the clone's remotes, or URLs.
	Remote, StatusRemote string
	Branch, StatusBranch string
	Path                 string
}

// Fleet is one installation, as a person with a clone sees it.
type Fleet struct {
	// repository is nil outside a clone, until a scratch one stands in.
	repository     *checkout.Repository
	source, status checkout.Branch
	values         scaffold.Values
	// path is git.path, or "" if nothing says. It has no default: a flag in the wrong directory would pause nothing.
	path    string
	sandbox sandbox.Sandbox
}

// Open finds the clone that holds a directory, and reads its values.
func Open(dir string, o Options) (*Fleet, error) {
	repository, _, err := checkout.Locate(dir)
	if err != nil {
		return nil, err
	}
	file := o.Values
	if file == "" && repository != nil {
		file = filepath.Join(repository.Root, scaffold.ValuesFile)
	}
	data, readErr := os.ReadFile(file)
	if readErr != nil && (o.Values != "" || !errors.Is(readErr, fs.ErrNotExist)) {
		return nil, readErr
	}
	values, err := scaffold.ParseValues(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	f := &Fleet{repository: repository, values: values}
	if o.Path != "" || readErr == nil {
		f.path = scaffold.CleanPath(cmp.Or(o.Path, values.Git.Path))
	}
	if !fs.ValidPath(cmp.Or(f.path, ".")) {
		return nil, fmt.Errorf("the path %s leaves the repository; give it from the root, as git.path does", f.path)
	}
	f.source = checkout.Branch{Remote: cmp.Or(o.Remote, defaultRemote), Name: cmp.Or(o.Branch, values.Git.Branch)}
	if repository == nil {
		f.source.Remote = cmp.Or(o.Remote, values.Git.URL)
	}
	f.status = checkout.Branch{
		Remote: cmp.Or(o.StatusRemote, values.Git.StatusURL, f.source.Remote), Name: cmp.Or(o.StatusBranch, values.Git.StatusBranch),
	}
	return f, nil
}

// Close ends what the Fleet has started.
func (f *Fleet) Close() {
	f.sandbox.Close()
	if f.repository != nil {
		f.repository.Close()
	}
}

// connect makes sure that there is a repository to fetch into.
func (f *Fleet) connect(ctx context.Context) (err error) {
	switch {
	case f.repository == nil && f.status.Remote == "":
		return fmt.Errorf("%w, or give its URL with --remote", errNoClone)
	case f.repository == nil:
		f.repository, err = checkout.Scratch(ctx)
	case f.status.Remote == defaultRemote && f.repository.URL(ctx, defaultRemote) == "":
		return errors.New("the clone has no remote called origin; add one, or name another with --remote")
	}
	return err
}

func (f *Fleet) needPath() error {
	if f.path == "" {
		return fmt.Errorf("the directory that git.path names is not known; give it with --path, or in %s", scaffold.ValuesFile)
	}
	return nil
}

// contents reads a commit of the source branch as the controller does.
func (f *Fleet) contents(ctx context.Context, commit string) (*source.Contents, error) {
	if err := f.needPath(); err != nil {
		return nil, err
	}
	tree, err := f.repository.Tree(ctx, commit)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	return f.sandbox.Load(ctx, tree, f.path)
}

// sourceTip fetches the source branch.
func (f *Fleet) sourceTip(ctx context.Context) (string, error) {
	tip, err := f.repository.Fetch(ctx, f.source, checkout.Connected)
	if err == nil && tip == "" {
		err = fmt.Errorf("the source branch %s does not exist on the server", f.source.Name)
	}
	return tip, err
}
