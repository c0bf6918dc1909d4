package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/sandbox"
	"github.com/pgkeel/pgkeel/sync/status"
)

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate DIR",
		Short: "Check the specs, pause flags and Operations under a directory",
		Long:  "Check the specs, pause flags and Operations under DIR, the directory that git.path names. It works offline.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			clusters, err := load(cmd, args[0])
			for _, declared := range clusters {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: valid\n", declared.Cluster.ID())
			}
			return err
		},
	}
}

func sandboxCommand() *cobra.Command {
	return &cobra.Command{
		Use:    sandbox.Command,
		Short:  "Build kustomizations for the pgkeel process that started this one",
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return sandbox.Serve(cmd.InOrStdin(), cmd.OutOrStdout()) },
	}
}

// load reads a directory as the controller would, prints the problems, and returns the good clusters.
func load(cmd *cobra.Command, dir string) ([]*source.Declared, error) {
	root, path, err := locate(dir)
	if err != nil {
		return nil, err
	}
	var box sandbox.Sandbox
	defer box.Close()
	contents, err := box.Load(cmd.Context(), os.DirFS(root), path)
	if err != nil {
		return nil, err
	}
	var good []*source.Declared
	var lines []string
	note := func(problem source.Problem, suffix string) {
		problem.File = display(filepath.Join(root, problem.File))
		lines = append(lines, status.OneLine(problem.Error()+suffix))
	}
	for _, problem := range contents.Problems {
		note(problem, "")
	}
	for id, declared := range contents.Clusters {
		for _, problem := range declared.Problems {
			note(problem, " ("+id.String()+")")
		}
		if declared.Cluster != nil {
			good = append(good, declared)
		}
	}
	slices.SortFunc(good, func(a, b *source.Declared) int { return cmp.Compare(a.Cluster.ID().String(), b.Cluster.ID().String()) })
	slices.Sort(lines)
	for _, line := range lines {
		cmd.PrintErrln(line)
	}
	if len(lines) > 0 {
		return good, fmt.Errorf("%s is not valid", dir)
	}
	if len(good) == 0 {
		cmd.PrintErrf("%s declares no cluster\n", dir)
	}
	return good, nil
}

// locate finds the repository that holds a directory. Outside of any, the file system stands in for one.
func locate(dir string) (root, path string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", "", err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", "", err
	}
	for root = dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, ".git")); err == nil {
			break
		}
	}
	path, err = filepath.Rel(root, dir)
	return root, filepath.ToSlash(path), err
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
