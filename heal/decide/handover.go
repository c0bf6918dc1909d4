package decide

import (
	"fmt"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// handOver begins every planned change of primary. It only asks the primary to stop: the rest is a failover.
func handOver(v View) Action {
	r := v.Record
	if r.Changing(record.Handover) {
		return callOff(v)
	}
	if !v.settled() {
		return nil
	}
	primary := v.pod(v.heard(r.Primary.ID).Pod)
	anywhere := func(Pod) bool { return true }
	staying := func(p Pod) bool { return v.staying(p.Name) }
	switch {
	case primary.Report.Leaving:
		return v.handTo(anywhere, "pod deleted", "")
	case primary.Terminating:
		return nil // its agent is about to say Leaving, when the moment is best
	case !v.wanted(primary.Name):
		return v.handTo(func(p Pod) bool { return v.wanted(p.Name) }, "scaling down", "")
	}
	if primary.Cordoned {
		if action := v.handTo(staying, "node "+primary.Node+" cordoned", ""); action != nil {
			return action
		}
	}
	if request, _ := v.request(); request.Action == api.Switchover && v.paused() == "" {
		named := func(p Pod) bool { return staying(p) && (request.Instance == "" || request.Instance == p.Name) }
		return v.handTo(named, "operation "+request.Name, request.ID)
	}
	if w := v.lastDue(primary); w.why != "" {
		return v.handTo(anywhere, w.why, "")
	}
	return nil
}

// handTo begins a handover to the best of the acceptable standbys, if there is one.
func (v View) handTo(acceptable func(Pod) bool, why, request string) Action {
	var successor *member.Report
	for _, pod := range v.Pods {
		if acceptable(pod) && v.canSucceed(pod.Report) && (successor == nil || v.staying(pod.Name) && (!v.staying(successor.Pod) || successor.Short)) {
			successor = pod.Report
		}
	}
	if successor == nil {
		return nil
	}
	return v.begin(v.Record.Quorum, record.Change{Kind: record.Handover, Member: successor.Member, Why: why, Request: request})
}

func (v View) canSucceed(r *member.Report) bool {
	return r != nil && v.Record.Votes(r.ID) && v.stream(r.ID) == member.Streaming && v.fit(r) && r.Trouble == "" &&
		v.Record.Count(v.canVote) >= v.Record.FenceSize()
}

// callOff ends a handover that has lost its successor or its fence set, while the primary still runs.
func callOff(v View) Action {
	change := v.Record.Change
	var why string
	switch {
	case !v.adopted():
		return nil
	case v.stream(change.Member.ID) == member.Lost:
		why = fmt.Sprintf("switchover called off: %s stopped streaming", change.Member.Pod)
	case v.Record.Count(v.canVote) < v.Record.FenceSize() && v.Record.Count(v.holdsCommits) < v.Record.FenceSize():
		why = "switchover called off: " + v.absentees(v.Record.Quorum)
	default:
		return nil
	}
	next := v.Record.Next()
	next.Change = nil
	return Swap{Record: next, Why: why, Event: &api.Event{Reason: "SwitchoverFailed", Text: why}, Result: v.result(change.Request, false, why)}
}
