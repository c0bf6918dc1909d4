package decide

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/window"
)

// startPatience is how long an updated pod may fail to start before the rollout counts as broken.
const startPatience = 15 * time.Second

// work is a planned disruption of one instance.
type work struct {
	why string
	// rebuild says that it needs a new volume and not only a restart; asked, that an Operation wants it.
	rebuild, asked bool
}

// owed is the work that the spec or an Operation wants of the pod, whether or not it may be done now.
func (v View) owed(pod Pod) work {
	request, _ := v.request()
	switch {
	case !v.wanted(pod.Name):
		return work{}
	case concerns(request, pod):
		return work{why: "operation " + request.Name, rebuild: request.Action == api.Rebuild, asked: true}
	case pod.Misplaced && v.instances() > 1:
		return work{why: "moving to new storage", rebuild: true}
	case pod.Outdated:
		return work{why: "rolling update"}
	case pod.Report != nil && (pod.Report.PendingRestart || pod.Report.Lowers && v.leads(pod)):
		return work{why: "restart for a parameter"}
	}
	return work{}
}

// due is the work that may be done now. An Operation is a person's word that now is the time.
func (v View) due(pod Pod) work {
	w := v.owed(pod)
	if w.why == "" || v.paused() != "" || !w.asked && (v.windowOpens().After(v.Now) || v.halted() != "") {
		return work{}
	}
	return w
}

func (v View) windowOpens() time.Time { return window.Opens(v.Accepted.Spec.Maintenance, v.Now) }

func (v View) leads(pod Pod) bool { return pod.Report != nil && pod.Report.ID == v.Record.Primary.ID }

// spares says that every other instance serves and votes, so that the cluster can do without this one.
// Nor may it be the last that has WAL which the archive waits for.
func (v View) spares(pod Pod) bool {
	disturbed := slices.ContainsFunc(v.Pods, func(p Pod) bool {
		return p.Name != pod.Name && (p.Terminating || !p.Ready || p.Role == "" || v.role(p) == "" || !v.Record.Votes(p.Report.ID) || p.Report.Short)
	})
	return v.confirmed() && v.Record.Failover == nil && len(v.Pods) == v.instances() && !disturbed
}

// whole says that every instance serves, votes and has said what the spec needs of it, and that nothing is in progress.
func (v View) whole() bool {
	untuned := slices.ContainsFunc(v.Pods, func(p Pod) bool { return !v.tuned(p) })
	return v.spares(Pod{}) && v.settled() && !untuned && v.Record.Copies >= min(2, v.instances())
}

// dispensable says that an Operation names a standby which does no work anyway.
func (v View) dispensable(pod Pod) bool {
	request, _ := v.request()
	idle := pod.Report == nil || !v.holdsCommits(pod.Report.Member)
	return request.Instance == pod.Name && v.due(pod).asked && idle && v.lead() != nil
}

// replaceBroken lets an outdated pod go that cannot run, since the update may be its cure. Not so if an updated one
// cannot run either.
func replaceBroken(v View) Action {
	if v.paused() == api.ScopeAll || slices.ContainsFunc(v.Pods, func(p Pod) bool { return !p.Outdated && p.failing() }) {
		return nil
	}
	for _, pod := range v.Pods {
		broken := pod.Stuck || pod.failing() && !pod.Report.Running && v.Now.Sub(pod.Unready) >= startPatience
		unfit := !v.Record.Exists() && pod.Report != nil && pod.Report.Edition == 0 && pod.Report.Data == member.Blank
		if pod.Outdated && (broken || unfit) && !pod.Ready && !pod.Terminating {
			return Restart{Pod: pod.Name, Why: "it does not run, and its spec has changed"}
		}
	}
	return nil
}

func (p Pod) failing() bool { return p.Stuck || p.Report != nil && p.Report.Trouble == member.Died }

// roll restarts the standbys that are due, one at a time. The primary hands over instead, unless it is alone.
func roll(v View) Action {
	for _, pod := range slices.Backward(v.Pods) {
		w := v.due(pod)
		switch {
		case w.why == "" || w.rebuild || pod.Terminating || v.leads(pod) && len(v.Pods) > 1 || !v.whole() && !v.dispensable(pod):
		case v.onTrial(pod) && pod.Trial == Untried:
			return Try{Pod: pod.Name}
		case !v.onTrial(pod):
			return Restart{Pod: pod.Name, Why: w.why}
		}
	}
	return nil
}

// onTrial says that the pod waits for a new image to prove itself, since it has no standby that could go first.
func (v View) onTrial(pod Pod) bool {
	return len(v.Pods) == 1 && pod.Trial != "" && pod.Report != nil && pod.Report.Edition > 0
}

// nextMove is the pod whose turn it is to get a new volume. The primary comes last, unless its pod is outdated too:
// a StatefulSet whose pods lack a volume that has been added gets no further than the first of those.
func (v View) nextMove() Pod {
	for _, pod := range v.Pods {
		if v.due(pod).rebuild && (!v.leads(pod) || pod.Outdated) {
			return pod
		}
	}
	return Pod{}
}

// moving is the one standby, if any, that is to leave the voters now and come back on a new volume.
func (v View) moving() (pod, why string) {
	if next := v.nextMove(); next.Name != "" && !v.leads(next) && (v.spares(next) || v.dispensable(next)) {
		return next.Name, v.due(next).why
	}
	return "", ""
}

// lastDue is the work that is due on the primary, once none on a standby comes before it.
func (v View) lastDue(primary Pod) work {
	before := func(p Pod) bool { return p.Name != primary.Name && v.due(p).why != "" }
	if v.due(primary).why == "" || !v.whole() || slices.ContainsFunc(v.Pods, before) && v.nextMove().Name != primary.Name {
		return work{}
	}
	return v.due(primary)
}

// bounce restarts the primary in place, to lower a limit. No standby can run with less than its primary, so none
// could take over with the new value.
func bounce(v View) Action {
	if !v.adopted() {
		return nil
	}
	primary := v.pod(v.heard(v.Record.Primary.ID).Pod)
	switch {
	case v.Record.Changing(record.Bounce) && !primary.Report.Lowers && primary.Report.Serving:
		next := v.Record.Next()
		next.Change = nil
		text := "restarted " + primary.Name + " in place, to lower a limit that standbys must match"
		return Swap{Record: next, Why: text, Event: &api.Event{Reason: "Restarted", Text: text}}
	case primary.Report.Lowers && v.lastDue(primary).why != "":
		return v.begin(v.Record.Quorum, record.Change{Kind: record.Bounce, Member: v.Record.Primary})
	}
	return nil
}

// halted says how the spec has broken an instance, if it has. The others are then left as they are.
func (v View) halted() string {
	unfinished := slices.ContainsFunc(v.Pods, func(p Pod) bool { return p.Outdated && p.Ready })
	for _, pod := range v.Pods {
		switch report := pod.Report; {
		case report != nil && report.Refusal != "" && report.Tuned.Equal(v.Accepted.Changed):
			return report.Refusal
		case v.onTrial(pod) && pod.TrialFault != "":
			return pod.TrialFault
		case unfinished && !pod.Outdated && !pod.Ready && pod.failing() && v.Now.Sub(pod.Unready) >= startPatience:
			return pod.Name + ": " + v.problem(pod)
		}
	}
	return ""
}

// waiting says what waits for a maintenance window, and until when.
func (v View) waiting() string {
	for _, pod := range v.Pods {
		if w := v.owed(pod); w.why != "" && !w.asked && v.windowOpens().After(v.Now) {
			return w.why + " until " + v.windowOpens().UTC().Format("2006-01-02 15:04 MST")
		}
	}
	return ""
}
