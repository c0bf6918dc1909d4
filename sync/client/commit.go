package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/checkout"
)

// Delivery says how far a command goes with its commit.
type Delivery struct {
	// Local commits on the branch that is checked out and pushes nothing, for a pull request.
	Local bool
	// Watch waits for pgkeel's answer, unless it is nil.
	Watch *Watch
	// Made hears of each commit as soon as it is made.
	Made func(Commit)
}

// Commit is one that a command has made.
type Commit struct {
	Hash string `json:"hash"`
	// Branch is the one it was pushed to, or "" if it is local.
	Branch string   `json:"branch,omitempty"`
	Files  []string `json:"files"`
}

// Receipt is what a command has done. It has no Commits if things were that way already.
type Receipt struct {
	Commits []Commit `json:"commits"`
	// Outcome is zero if the command did not wait.
	Outcome Outcome `json:"outcome,omitzero"`
}

// deliver commits an edit to a branch, and notes that in the receipt.
func (f *Fleet) deliver(ctx context.Context, b checkout.Branch, d Delivery, edit checkout.Edit, receipt *Receipt) (err error) {
	var commit Commit
	noting := func(files fs.FS) (checkout.Change, error) {
		change, err := edit(files)
		commit.Files = slices.Sorted(maps.Keys(change.Files))
		return change, err
	}
	switch {
	case d.Local:
		commit.Hash, err = f.repository.CommitHere(ctx, noting)
	case b == f.status:
		commit.Branch = b.Name
		commit.Hash, err = f.repository.Publish(ctx, b, checkout.TipOnly, noting)
	default:
		commit.Branch = b.Name
		commit.Hash, err = f.repository.Publish(ctx, b, checkout.Connected, noting)
	}
	if err != nil {
		return err
	}
	if commit.Hash != "" {
		receipt.Commits = append(receipt.Commits, commit)
		d.Made(commit)
	}
	return nil
}

// confirm waits for pgkeel's answer, if that is wanted.
func (f *Fleet) confirm(ctx context.Context, d Delivery, receipt *Receipt, judge func(answer) []Verdict) (err error) {
	if d.Watch != nil && !d.Local {
		receipt.Outcome, err = f.await(ctx, *d.Watch, func(_ context.Context, a answer) ([]Verdict, error) { return judge(a), nil })
	}
	return err
}

// prepare is the first step of a command that commits. The status branch need not exist yet.
func (f *Fleet) prepare(ctx context.Context, d Delivery) (answer, error) {
	if d.Local && f.repository == nil {
		return answer{}, errNoClone
	}
	if err := f.connect(ctx); err != nil {
		return answer{}, err
	}
	a, err := f.ask(ctx, answer{}, checkout.TipOnly)
	if err != nil {
		return a, fmt.Errorf("reading the status branch: %w", err)
	}
	return a, nil
}

// find picks a cluster among those that are reported, or else among those that the source branch declares.
func (f *Fleet) find(ctx context.Context, word string, a answer) (names.Cluster, error) {
	id, err := pickOne(word, a.clusters())
	if _, unknown := errors.AsType[unknownCluster](err); !unknown || f.path == "" {
		return id, err
	}
	tip, err := f.sourceTip(ctx)
	if err != nil {
		return id, err
	}
	contents, err := f.contents(ctx, tip)
	if err != nil {
		return id, err
	}
	return pickOne(word, race{want: contents}.clusters(a))
}

// sourcePath checks that git.path is there, since a file under any other directory would do nothing.
func (f *Fleet) sourcePath(files fs.FS) (string, error) {
	if err := f.needPath(); err != nil {
		return "", err
	}
	if _, err := fs.ReadDir(files, f.path); err != nil {
		return "", fmt.Errorf("the source branch has no directory %s; give the one that git.path names", f.path)
	}
	return f.path, nil
}
