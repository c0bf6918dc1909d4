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
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/plan"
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

// Validate judges a directory of the work tree, by default git.path, and returns its good specs too. The files of
// its findings are named from the working directory.
func (f *Fleet) Validate(ctx context.Context, dir string) (lint.Result, []*api.PostgresCluster, error) {
	root, path, err := f.locate(dir)
	if err != nil {
		return lint.Result{}, nil, err
	}
	contents, err := f.sandbox.Load(ctx, os.DirFS(root), path)
	if err != nil {
		return lint.Result{}, nil, err
	}
	bounds := f.values.Bounds()
	if !within(path, f.path) && f.repository != nil {
		bounds = nil // the directory may be another installation's
	}
	result := lint.Check(contents, bounds, time.Now())
	if fields, err := os.ReadFile(filepath.Join(root, scaffold.FieldsFile)); err == nil {
		result.Warnings = append(result.Warnings, lint.Unlisted(contents, scaffold.Listed(fields))...)
	}
	for _, findings := range [][]lint.Finding{result.Problems, result.Warnings} {
		for i, finding := range findings {
			if finding.File != "" {
				findings[i].File = display(filepath.Join(root, finding.File))
			}
		}
	}
	good := make([]*api.PostgresCluster, len(result.Clusters))
	for i, cluster := range result.Clusters {
		good[i] = contents.Clusters[cluster.Cluster].Cluster
	}
	return result, good, nil
}

// locate splits a directory into a repository and a path. Outside of any, the file system stands in for one.
func (f *Fleet) locate(dir string) (root, path string, err error) {
	if dir == "" && f.path != "" && f.repository != nil {
		return f.repository.Root, f.path, nil
	}
	dir = cmp.Or(dir, f.path, ".")
	repository, path, err := checkout.Locate(dir)
	if repository == nil {
		return string(filepath.Separator), path, err
	}
	// Read from further up, flags and Operations would pass unchecked as files of other kinds.
	if f.path != "" && within(f.path, path) {
		path = f.path
	}
	return repository.Root, path, err
}

func within(path, dir string) bool {
	return dir == "." || strings.HasPrefix(path+"/", dir+"/")
}

// display shortens the name of a file below the working directory.
func display(file string) string {
	if here, err := os.Getwd(); err == nil {
		if short, err := filepath.Rel(here, file); err == nil && filepath.IsLocal(short) {
			return short
		}
	}
	return file
}

// Plan compares two revisions. An empty head is the work tree. An empty base is where the head left the source
// branch, as in a pull request.
func (f *Fleet) Plan(ctx context.Context, base, head string) (plan.Plan, error) {
	if f.repository == nil {
		return plan.Plan{}, errNoClone
	}
	from, to, err := f.ends(ctx, base, head)
	if err != nil {
		return plan.Plan{}, err
	}
	before, err := f.contents(ctx, from)
	if err != nil {
		return plan.Plan{}, err
	}
	after := before
	if head == "" {
		to = ""
		after, err = f.sandbox.Load(ctx, os.DirFS(f.repository.Root), f.path)
	} else if to != from {
		after, err = f.contents(ctx, to)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Compare(before, after, f.values.Bounds(), time.Now())
	p.From, p.To = from, to
	return p, nil
}

func (f *Fleet) ends(ctx context.Context, base, head string) (from, to string, err error) {
	if to, err = f.repository.Resolve(ctx, cmp.Or(head, "HEAD")); err != nil {
		return "", "", err
	}
	if from, err = f.repository.Resolve(ctx, cmp.Or(base, f.repository.LastSeen(ctx, f.source), f.source.Name)); err == nil && base == "" {
		from, err = f.repository.MergeBase(ctx, from, to)
	}
	return from, to, err
}
