package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/sync/checkout"
)

// Scaffolded is what Init did.
type Scaffolded struct {
	// Files are those it wrote, from the root of the repository.
	Files []string `json:"files"`
	// Refreshed says that the repository had its values already, so only the generated files were written.
	Refreshed bool `json:"refreshed"`
	// URL is git.url, if the clone has a remote to take it from.
	URL string `json:"url,omitempty"`
}

// Init lays out the repository that holds a directory, or a new one there. It overwrites nothing that people edit.
func Init(ctx context.Context, dir string, first names.Cluster, o Options) (Scaffolded, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Scaffolded{}, err
	}
	repository, path, err := checkout.Locate(dir)
	if err != nil {
		return Scaffolded{}, err
	}
	start := scaffold.Start{
		Cluster: first, URL: o.Remote, Path: scaffold.CleanPath(cmp.Or(o.Path, "clusters")),
		Branch: cmp.Or(o.Branch, scaffold.DefaultBranch), StatusBranch: cmp.Or(o.StatusBranch, scaffold.DefaultStatusBranch),
	}
	if repository != nil && path != "." {
		return Scaffolded{}, fmt.Errorf("%s is inside the repository %s; run init at its root, where --path chooses the directory", dir, repository.Root)
	} else if repository != nil {
		start.URL = cmp.Or(repository.URL(ctx, cmp.Or(o.Remote, defaultRemote)), o.Remote)
		if branch := repository.DefaultBranch(ctx, cmp.Or(o.Remote, defaultRemote)); o.Branch == "" && branch != "" {
			start.Branch = branch
		}
	}
	references, err := references(ctx, dir)
	if err != nil {
		return Scaffolded{}, err
	}
	done, err := layOut(dir, start, references)
	if err == nil && repository == nil {
		err = checkout.Create(ctx, dir, checkout.Branch{Remote: start.URL, Name: start.Branch})
	}
	return done, err
}

// references are those of the specs that a repository has already.
func references(ctx context.Context, dir string) ([]scaffold.Reference, error) {
	f, err := Open(dir, Options{})
	if err != nil || f.path == "" {
		return nil, err
	}
	defer f.Close()
	contents, err := f.sandbox.Load(ctx, os.DirFS(dir), f.path)
	if err != nil {
		return nil, err
	}
	// Going by the good specs alone would drop lines that the others need.
	listed, _ := os.ReadFile(filepath.Join(dir, scaffold.FieldsFile))
	all := scaffold.Listed(listed)
	for _, declared := range contents.Clusters {
		if declared.Cluster != nil {
			all = append(all, scaffold.References(declared.Cluster.Spec)...)
		}
	}
	return all, nil
}

func layOut(dir string, start scaffold.Start, references []scaffold.Reference) (Scaffolded, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Scaffolded{}, err
	}
	defer root.Close()
	exists := func(name string) bool { _, err := root.Lstat(name); return !errors.Is(err, fs.ErrNotExist) }
	done := Scaffolded{Refreshed: exists(scaffold.ValuesFile)}
	files, err := scaffold.Generated(references)
	if err != nil {
		return Scaffolded{}, err
	}
	if !done.Refreshed {
		first, err := start.Files()
		if err != nil {
			return Scaffolded{}, err
		}
		for _, name := range slices.Sorted(maps.Keys(first)) {
			if exists(name) {
				return Scaffolded{}, fmt.Errorf("%s exists already; name another cluster with --cluster", name)
			}
		}
		maps.Copy(files, first)
		values, _ := scaffold.ParseValues(first[scaffold.ValuesFile]) // it has just been made
		done.URL = values.Git.URL
	}
	done.Files = slices.Sorted(maps.Keys(files))
	return done, checkout.Write(root, files)
}
