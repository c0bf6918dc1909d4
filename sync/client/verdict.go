package client

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/status"
)

// race is a commit, and the later ones that may have overtaken it.
type race struct {
	// want is what the commit declares, and latest what the branch's tip does. Before, which may be nil, is what
	// came before the commit.
	before, want, latest *source.Contents
	tip                  string
	// later are the commit and those after it.
	later []string
	now   time.Time
}

// judge says how far a cluster has come towards the commit: its spec, its pause flags and its Operations.
func (r race) judge(id names.Cluster, a answer) []Verdict {
	if a.Unreadable[id] {
		return []Verdict{{id, Failed, unreadable(id)}}
	}
	report, reported := a.Reports[id]
	var verdicts []Verdict
	add := func(state State, detail string) {
		if state != "" {
			verdicts = append(verdicts, Verdict{id, state, detail})
		}
	}
	if !reported && r.want.Clusters[id] == nil {
		if _, flagged := r.want.Flags[id]; flagged || slices.ContainsFunc(r.want.Operations[id], r.isNew(id)) {
			add(Failed, "a pause flag or an Operation names it, but there is no such cluster")
		}
		return verdicts
	}
	add(r.spec(id, report))
	if reported && running(report) {
		add(r.flag(id, id, report))
		add(r.flag(id, pause.Everything, report))
	}
	for _, request := range r.want.Operations[id] {
		add(r.operation(id, request, report))
	}
	return verdicts
}

// running says whether pgkeel looks after the cluster.
func running(report status.Report) bool {
	return report.Phase != "" && report.Phase != api.Gone && report.Phase != api.Destroyed
}

// digest is that of the cluster's spec, or "" if the revision has no good one.
func digest(c *source.Contents, id names.Cluster) string {
	if declared := c.Clusters[id]; declared != nil && declared.Cluster != nil {
		return declared.Cluster.Digest()
	}
	return ""
}

func (r race) spec(id names.Cluster, report status.Report) (State, string) {
	state, detail := r.specIn(r.want, id, report)
	same := digest(r.want, id) == digest(r.latest, id) && (r.want.Clusters[id] == nil) == (r.latest.Clusters[id] == nil)
	if state != Pending || same {
		return state, detail
	}
	// A broken file leaves the spec in force alone, and that may yet turn out to be this commit's.
	if digest(r.latest, id) == "" && (r.latest.Clusters[id] != nil || len(r.latest.Broken) > 0) && !report.Orphaned {
		if report.Refused == "" || report.Digest == digest(r.want, id) {
			return state, detail
		}
		return Failed, fmt.Sprintf("overtaken by %s: refused: %s", r.tip, report.Refused)
	}
	switch state, detail = r.specIn(r.latest, id, report); state {
	case "":
		state, detail = Overtaken, "removed"
	case Live:
		state = Overtaken
	}
	return state, fmt.Sprintf("overtaken by %s: %s", r.tip, detail)
}

// specIn compares a report with one revision. It gives no State for a cluster that is none of the revision's business.
func (r race) specIn(c *source.Contents, id names.Cluster, report status.Report) (State, string) {
	declared, wanted := c.Clusters[id], digest(c, id)
	switch {
	case declared == nil:
		return removal(report)
	case declared.Cluster == nil:
		faults := make([]string, len(declared.Problems))
		for i, problem := range declared.Problems {
			faults[i] = problem.Error()
		}
		return Failed, "refused: " + strings.Join(faults, "; ")
	case report.RefusedDigest == wanted:
		return Failed, "refused: " + report.Refused
	case report.Digest == wanted && !report.Orphaned && running(report):
		return r.rollout(report)
	case report.Paused != nil:
		return Pending, "the spec waits for a resume; " + report.Notes()
	case report.Failing != "":
		return Pending, "cannot apply: " + report.Failing
	}
	return Pending, "pgkeel has not taken up the spec yet"
}

func removal(report status.Report) (State, string) {
	switch {
	case report.Phase == api.Destroying:
		return Pending, describe(report)
	case report.Revision == "" || !running(report):
		return "", ""
	case report.Orphaned:
		return Live, describe(report)
	}
	return Pending, "pgkeel has not noticed the removal yet"
}

// rollout judges a cluster that has the right spec in force.
func (r race) rollout(report status.Report) (State, string) {
	unwell := report.Phase == api.Degraded || report.Phase == api.Unavailable
	switch {
	case halted(report) != "":
		return Failed, halted(report)
	case report.Failing != "", report.Waiting != "":
	case report.Phase == api.Ready, report.Phase == api.Hibernated:
		return Live, describe(report)
	case unwell && !slices.Contains(r.later, report.Revision):
		return Live, "unchanged, but " + describe(report)
	}
	return Pending, describe(report)
}

// halted says why pgkeel has stopped a rollout, if it has.
func halted(report status.Report) string {
	for _, flag := range report.Flags {
		if flag.Place == status.Rollout {
			return flag.Reason
		}
	}
	return ""
}

func describe(report status.Report) string {
	if notes := report.Notes(); notes != "" {
		return string(report.Phase) + ": " + notes
	}
	return string(report.Phase)
}

func (r race) flag(id, target names.Cluster, report status.Report) (State, string) {
	follows := func(c *source.Contents) bool {
		want, wanted := c.Flags[target]
		have, has := flagOf(report, status.SourceBranch, id, target)
		return wanted == has && (!has || want.Unreadable || alike(have, want.Pause))
	}
	_, wanted := r.want.Flags[target]
	switch {
	case follows(r.want):
		return "", ""
	case follows(r.latest):
		return Overtaken, fmt.Sprintf("%s was changed again by %s", pause.File(target), r.tip)
	case wanted:
		return Pending, "the pause is not confirmed yet"
	}
	return Pending, "the resume is not confirmed yet"
}

// flagOf finds the pause that a report lists for one file.
func flagOf(report status.Report, place status.Place, id, target names.Cluster) (api.Pause, bool) {
	for _, flag := range report.Flags {
		if flag.Place == place && flag.Target(id) == target {
			return flag.Pause, true
		}
	}
	return api.Pause{}, false
}

// alike leaves out the reason, which the controller may have scrubbed.
func alike(a, b api.Pause) bool { return a.Scope == b.Scope && a.Until.Equal(b.Until) }

// isNew tells the Operations that the commit brought from the files that are left lying about.
func (r race) isNew(id names.Cluster) func(api.Request) bool {
	return func(request api.Request) bool {
		if r.before == nil {
			return r.now.Before(request.Expires)
		}
		return !declares(r.before, id, request)
	}
}

func declares(c *source.Contents, id names.Cluster, request api.Request) bool {
	return slices.ContainsFunc(c.Operations[id], func(other api.Request) bool { return other.ID == request.ID })
}

func (r race) operation(id names.Cluster, request api.Request, report status.Report) (State, string) {
	switch state, detail := result(request, report); {
	case state == Pending && !declares(r.latest, id, request):
		return Overtaken, fmt.Sprintf("operation %s was withdrawn by %s", request.Name, r.tip)
	case r.isNew(id)(request), state == Pending && r.now.Before(request.Expires):
		return state, detail
	}
	return "", ""
}

// result says what has become of an Operation.
func result(request api.Request, report status.Report) (State, string) {
	name := "operation " + request.Name
	switch i := slices.IndexFunc(report.Operations, func(r api.Result) bool { return r.ID == request.ID }); {
	case i < 0 && report.Paused != nil && report.Paused.Scope == api.ScopeAll:
		return Pending, name + " waits for a resume"
	case i < 0:
		return Pending, name + " has no result yet"
	case report.Operations[i].Succeeded:
		return Live, name + " succeeded: " + cmp.Or(report.Operations[i].Message, "done")
	default:
		return Failed, name + " failed: " + report.Operations[i].Message
	}
}
