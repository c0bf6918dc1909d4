package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/sync/checkout"
	"github.com/pgkeel/pgkeel/sync/status"
)

// answer is the status branch at one commit.
type answer struct {
	// tip is "" while the branch does not exist.
	tip string
	*status.Branch
}

func (a answer) clusters() []names.Cluster {
	all := map[names.Cluster]bool{}
	for id := range a.Reports {
		all[id] = true
	}
	for id := range a.Unreadable {
		all[id] = true
	}
	return lint.Sorted(all)
}

// ask fetches the status branch. What has not changed since the previous answer is not parsed again.
func (f *Fleet) ask(ctx context.Context, previous answer, depth checkout.Depth) (answer, error) {
	tip, err := f.repository.Fetch(ctx, f.status, depth)
	if err != nil {
		return previous, err
	}
	if tip == "" {
		return answer{Branch: &status.Branch{}}, nil
	}
	if tip == previous.tip {
		return previous, nil
	}
	tree, err := f.repository.Tree(ctx, tip)
	if err != nil {
		return previous, err
	}
	defer tree.Close()
	branch, err := status.Read(tree, previous.Branch, false)
	if err != nil {
		return previous, err
	}
	return answer{tip, branch}, nil
}

// askFirst is a command's first look, for which the branch must exist.
func (f *Fleet) askFirst(ctx context.Context) (answer, error) {
	if err := f.connect(ctx); err != nil {
		return answer{}, err
	}
	a, err := f.ask(ctx, answer{}, checkout.TipOnly)
	if err == nil && a.tip == "" {
		err = f.noStatus()
	}
	return a, err
}

func (f *Fleet) noStatus() error {
	return fmt.Errorf("there is no branch %s yet: pgkeel has not reported to this repository, or git.statusBranch names another", f.status.Name)
}

// Status is what the status branch says.
type Status struct {
	// Healthy says that no cluster is in trouble and that there are no Problems.
	Healthy bool `json:"healthy"`
	// Clusters have those in trouble first.
	Clusters []Cluster `json:"clusters"`
	// Problems belong to no cluster. They are left out when clusters are named.
	Problems []string `json:"problems"`
}

// Cluster is a cluster with its report.
type Cluster struct {
	names.Cluster
	status.Report
}

// Trouble says whether something has failed. A pause or a change under way is none.
func (c Cluster) Trouble() bool {
	failed := []api.Phase{api.Degraded, api.Unavailable, api.Refused, api.Held, api.Unknown}
	return slices.Contains(failed, c.Phase) || c.Refused != "" || c.Failing != "" || halted(c.Report) != "" || c.Unprotected()
}

// Status reads the reports of the named clusters, or of all.
func (f *Fleet) Status(ctx context.Context, clusters []string) (Status, error) {
	a, err := f.askFirst(ctx)
	if err != nil {
		return Status{}, err
	}
	ids, err := pick(clusters, a.clusters())
	if err != nil {
		return Status{}, err
	}
	s := Status{Clusters: []Cluster{}, Problems: []string{}}
	var others []Cluster
	for _, id := range ids {
		c := Cluster{id, a.Reports[id]}
		if a.Unreadable[id] {
			c.Phase, c.Message = api.Unknown, unreadable(id)
		}
		if c.Trouble() {
			s.Clusters = append(s.Clusters, c)
		} else {
			others = append(others, c)
		}
	}
	if len(clusters) == 0 {
		s.Problems = append(s.Problems, a.Reported...)
	}
	s.Healthy = len(s.Clusters)+len(s.Problems) == 0
	s.Clusters = append(s.Clusters, others...)
	return s, nil
}

func unreadable(id names.Cluster) string {
	return status.File(id) + " is damaged, or from another version of pgkeel"
}

// listed are the clusters that have a file in a commit of the status branch.
func (f *Fleet) listed(ctx context.Context, tip string) ([]names.Cluster, error) {
	tree, err := f.repository.Tree(ctx, tip)
	if err != nil {
		return nil, err
	}
	defer tree.Close()
	files, err := fs.Glob(tree, status.File(names.Cluster{Namespace: "*", Name: "*"}))
	var ids []names.Cluster
	for _, file := range files {
		parts := strings.Split(strings.TrimSuffix(file, ".yaml"), "/")
		ids = append(ids, names.Cluster{Namespace: parts[1], Name: parts[2]})
	}
	return ids, err
}

// Known lists the clusters of the status branch as it was last fetched. It is quick enough for a shell's completion.
func (f *Fleet) Known(ctx context.Context) ([]names.Cluster, error) {
	if f.repository == nil {
		return nil, errNoClone
	}
	tip := f.repository.LastSeen(ctx, f.status)
	if tip == "" {
		return nil, errors.New("the status branch has not been fetched")
	}
	return f.listed(ctx, tip)
}
