package client

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/sync/checkout"
)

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
