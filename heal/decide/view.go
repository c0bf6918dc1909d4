// Package decide owns what a controller decides. It does no I/O: from a View, Next gives the one action to take and
// Assess the health to report. Any number of controllers may act on views of any age, because each action is either
// a compare-and-swap or harmless when late.
package decide

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// View is what one controller knows of one cluster.
type View struct {
	Now      time.Time
	Accepted api.Accepted
	// Record and Health are as Kubernetes stores them.
	Record record.Record
	Health api.Health
	// Remembered is the newest record that this controller has ever seen stored.
	Remembered record.Record
	// Route is where the read-write Service leads, and Replicas is the StatefulSet's. Each is nil while its object is missing.
	Route    *Route
	Replicas *int
	// Routed is when the route was written.
	Routed time.Time
	// Pods is in the order of ordinals.
	Pods []Pod
}

// Pod is one pod of the StatefulSet.
type Pod struct {
	Name string
	Node string
	// Role is the value of its role label.
	Role string
	// Ready, Terminating, Outdated, Cordoned and NodeLost are as Kubernetes sees them.
	Ready, Terminating, Outdated, Cordoned, NodeLost bool
	// Waiting is Kubernetes' reason why the pod does not run, and Stuck says that this is more than a start takes.
	Waiting string
	Stuck   bool
	// Created is when the pod was, and Claimed when its data claim was, if that is bound.
	Created, Claimed time.Time
	// Misplaced says that its claim was made for other storage than the spec has now.
	Misplaced bool
	// Trial says how the spec's image fares beside the pod's own, and TrialFault why it does not run.
	Trial      Trial
	TrialFault string
	// Unready is since when it has not been Ready, or since its node was lost if that is later.
	Unready time.Time
	// Report is nil unless the agent has been heard within the failure timeout.
	Report *member.Report
}

// Trial is the state of a new image. The zero Trial is that of one which needs none, or has passed.
type Trial string

// The states of a trial.
const (
	Untried Trial = "untried"
	Trying  Trial = "trying"
)

func (v View) instances() int                { return int(*v.Accepted.Spec.Instances) }
func (v View) failureTimeout() time.Duration { return v.Accepted.Spec.FailureTimeout.Duration }
func (v View) paused() api.Scope             { return v.Accepted.Pause.ScopeAt(v.Now) }

// wanted says whether the spec has room for that pod.
func (v View) wanted(pod string) bool { return names.Ordinal(pod) < v.instances() }

func (v View) pod(name string) Pod {
	if i := slices.IndexFunc(v.Pods, func(p Pod) bool { return p.Name == name }); i >= 0 {
		return v.Pods[i]
	}
	return Pod{Name: name}
}

// heard is the report of that member, or nil.
func (v View) heard(id record.MemberID) *member.Report {
	for _, pod := range v.Pods {
		if pod.Report != nil && pod.Report.ID == id {
			return pod.Report
		}
	}
	return nil
}

// current is the report of that member if it has adopted the record's term, or nil.
func (v View) current(id record.MemberID) *member.Report {
	if report := v.heard(id); report != nil && report.Record.Term == v.Record.Term {
		return report
	}
	return nil
}

// lead is what the term's primary says of itself, or nil unless it is heard and running.
func (v View) lead() *member.Lead {
	if report := v.current(v.Record.Primary.ID); report != nil && !v.Record.Open {
		return report.Lead
	}
	return nil
}

// stream is how that member keeps up with the primary.
func (v View) stream(id record.MemberID) member.Stream {
	if lead := v.lead(); lead != nil {
		return lead.Standbys[id]
	}
	return ""
}

// holdsCommits says whether the member is the primary or acknowledges its commits.
func (v View) holdsCommits(m record.Member) bool {
	return m.ID == v.Record.Primary.ID || v.stream(m.ID).Acknowledges()
}

// canCommit says whether commits go through under that quorum as things stand.
func (v View) canCommit(q record.Quorum) bool {
	return v.lead() != nil && q.Count(v.holdsCommits) >= q.Copies
}

// starved says that the primary has lost too many standbys for a commit to go through.
func (v View) starved() bool {
	return v.Record.Count(func(m record.Member) bool { return v.stream(m.ID) == member.Lost }) >= v.Record.FenceSize()
}

// tuned says that the pod's report speaks of the accepted spec.
func (v View) tuned(pod Pod) bool {
	return pod.Report != nil && pod.Report.Tuned.Equal(v.Accepted.Changed) && !pod.Report.Settling
}

// confirmed says whether the term's primary is running and has committed under a quorum.
func (v View) confirmed() bool {
	lead := v.lead()
	return lead != nil && lead.Confirmed.Term == v.Record.Term
}

// canVote says whether the member is heard, and able to answer a fence.
func (v View) canVote(m record.Member) bool {
	report := v.heard(m.ID)
	return report != nil && report.Data == member.Whole && !report.Disk.Broken()
}

// replaced says that the member's pod has come back with another volume.
func (v View) replaced(m record.Member) bool {
	report := v.pod(m.Pod).Report
	return report != nil && v.heard(m.ID) == nil
}

// voterIn is the voter that the record places in that pod, if any.
func (v View) voterIn(pod string) record.MemberID {
	for _, voter := range slices.Backward(v.Record.Voters) {
		if voter.Pod == pod {
			return voter.ID
		}
	}
	return ""
}
