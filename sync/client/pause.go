package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/checkout"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Flag is a pause to ask for.
type Flag struct {
	// Cluster is "" for the whole fleet.
	Cluster string
	api.Pause
	// OnStatusBranch is for those who may not push to the source branch.
	OnStatusBranch bool
}

// Pause commits a flag. Its Outcome is Live once pgkeel has confirmed the pause for every cluster concerned.
func (f *Fleet) Pause(ctx context.Context, flag Flag, d Delivery) (Receipt, error) {
	receipt := Receipt{Commits: []Commit{}}
	if _, errs := pause.Parse(admit.Document{"scope": string(flag.Scope)}); errs != nil {
		return receipt, errors.New(errs.String())
	}
	if flag.ScopeAt(time.Now()) == "" {
		return receipt, errors.New("the pause would be over before it began")
	}
	flag.Reason, flag.Until = pause.Reason(status.OneLine(flag.Reason)), flag.Until.UTC().Truncate(time.Second)
	content, err := yaml.Marshal(flag.Pause)
	if err != nil {
		return receipt, err
	}
	target, _, err := f.target(ctx, flag.Cluster, d)
	if err != nil {
		return receipt, err
	}
	branch, place := f.source, status.SourceBranch
	if flag.OnStatusBranch {
		branch, place = f.status, status.StatusBranch
	}
	subject := strings.TrimSuffix("Pause "+nameOf(target)+": "+flag.Reason, ": ")
	if err := f.deliver(ctx, branch, d, f.setFlag(branch, target, content, subject), &receipt); err != nil {
		return receipt, err
	}
	return receipt, f.confirm(ctx, d, &receipt, func(a answer) []Verdict {
		return eachConcerned(a, target, func(id names.Cluster, report status.Report) (State, string) {
			if have, has := flagOf(report, place, id, target); has && alike(have, flag.Pause) {
				return Live, describe(report)
			}
			return Pending, "the pause is not confirmed yet"
		})
	})
}

// Resume deletes the flag of a cluster, or of the whole fleet for "", from both branches. That also ends a pause
// by annotation, and pgkeel's own hold. It fails for a cluster that the fleet's flag still pauses.
func (f *Fleet) Resume(ctx context.Context, cluster string, d Delivery) (Receipt, error) {
	receipt := Receipt{Commits: []Commit{}}
	target, a, err := f.target(ctx, cluster, d)
	if err != nil {
		return receipt, err
	}
	var branches []checkout.Branch
	if a.Flagged(target) && d.Local {
		return receipt, fmt.Errorf("%s is on the status branch, where no pull request leads; resume without --local", pause.File(target))
	} else if a.Flagged(target) {
		branches = append(branches, f.status)
	}
	// Someone who has never needed the path need not give it, unless a flag is known to lie under it.
	if f.path != "" || len(branches) == 0 || flaggedInSource(a, target) {
		branches = append(branches, f.source)
	}
	for _, branch := range branches {
		if err := f.deliver(ctx, branch, d, f.setFlag(branch, target, nil, "Resume "+nameOf(target)), &receipt); err != nil {
			return receipt, err
		}
	}
	return receipt, f.confirm(ctx, d, &receipt, func(a answer) []Verdict {
		return eachConcerned(a, target, func(id names.Cluster, report status.Report) (State, string) {
			switch {
			case slices.ContainsFunc(report.Flags, func(flag status.Flag) bool { return flag.Target(id) == target }):
				return Pending, "the resume is not confirmed yet"
			case report.Paused != nil && target != pause.Everything:
				return Failed, "the whole fleet is paused; end that with pgkeel resume --all"
			}
			return Live, describe(report)
		})
	})
}

func flaggedInSource(a answer, target names.Cluster) bool {
	for id, report := range a.Reports {
		if _, has := flagOf(report, status.SourceBranch, id, target); has {
			return true
		}
	}
	return false
}

func (f *Fleet) target(ctx context.Context, cluster string, d Delivery) (names.Cluster, answer, error) {
	a, err := f.prepare(ctx, d)
	if cluster == "" || err != nil {
		return pause.Everything, a, err
	}
	id, err := f.find(ctx, cluster, a)
	return id, a, err
}

func nameOf(target names.Cluster) string {
	if target == pause.Everything {
		return "every cluster"
	}
	return target.String()
}

// setFlag makes the content the target's one flag on a branch. Nil content leaves it none.
func (f *Fleet) setFlag(branch checkout.Branch, target names.Cluster, content []byte, subject string) checkout.Edit {
	return func(files fs.FS) (_ checkout.Change, err error) {
		root := "."
		if branch == f.source {
			if root, err = f.sourcePath(files); err != nil {
				return checkout.Change{}, err
			}
		}
		file := path.Join(root, pause.File(target))
		change := checkout.Change{Message: subject, Files: map[string][]byte{}}
		entries, err := fs.ReadDir(files, path.Dir(file))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return change, err
		}
		// A flag written by hand may end in .yml.
		for _, entry := range entries {
			name := path.Join(path.Dir(file), entry.Name())
			if ext := strings.ToLower(path.Ext(name)); (ext == ".yaml" || ext == ".yml") && name[:len(name)-len(ext)]+".yaml" == file {
				change.Files[name] = nil
			}
		}
		if content != nil {
			change.Files[file] = content
		}
		return change, nil
	}
}

// eachConcerned judges the clusters that a flag is for.
func eachConcerned(a answer, target names.Cluster, judge func(names.Cluster, status.Report) (State, string)) []Verdict {
	ids := []names.Cluster{target}
	if target == pause.Everything {
		// One that was turned away at the door has nothing to pause.
		ids = slices.DeleteFunc(a.clusters(), func(id names.Cluster) bool {
			return !running(a.Reports[id]) || a.Reports[id].Phase == api.Refused
		})
	}
	verdicts := make([]Verdict, len(ids))
	for i, id := range ids {
		state, detail := judge(id, a.Reports[id])
		verdicts[i] = Verdict{id, state, detail}
	}
	if a.tip == "" {
		return []Verdict{{target, Pending, "pgkeel has not reported to this repository yet"}}
	}
	return verdicts
}
