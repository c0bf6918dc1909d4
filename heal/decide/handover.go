package decide

import (
	"fmt"
	"slices"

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
	if v.paused() != "" {
		return nil
	}
	if request, ok := v.request(); ok {
		return v.serve(request, primary)
	}
	if primary.due() != "" && v.whole() && !slices.ContainsFunc(v.Pods, func(p Pod) bool { return p.Name != primary.Name && p.due() != "" }) {
		return v.handTo(anywhere, primary.due(), "")
	}
	return nil
}

// handTo begins a handover to the best of the acceptable standbys, if there is one.
func (v View) handTo(acceptable func(Pod) bool, why, request string) Action {
	var successor *member.Report
	for _, pod := range v.Pods {
		if acceptable(pod) && v.canSucceed(pod.Report) && (successor == nil || v.staying(pod.Name) && !v.staying(successor.Pod)) {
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

// request is the oldest Operation that has no result.
func (v View) request() (api.Request, bool) {
	for _, request := range v.Accepted.Requests {
		if !slices.ContainsFunc(v.Health.Results, func(r api.Result) bool { return r.ID == request.ID }) {
			return request, true
		}
	}
	return api.Request{}, false
}

// serve begins the switchover that an Operation asks for, answers one that has nothing to wait for, or waits.
func (v View) serve(request api.Request, primary Pod) Action {
	answer := func(succeeded bool, message string) Action {
		return Swap{Record: v.Record, Why: message, Result: v.result(request.ID, succeeded, message)}
	}
	switch {
	case request.Action != api.Switchover:
		return answer(false, fmt.Sprintf("the action %q is not known", request.Action))
	case request.Instance == primary.Name:
		return answer(true, primary.Name+" is the primary already")
	case !v.Now.Before(request.Expires):
		return answer(false, "it expired before a standby was ready to take over")
	case v.instances() == 1:
		return answer(false, "there is no standby")
	case request.Instance != "" && !v.wanted(request.Instance):
		return answer(false, "there is no instance "+request.Instance)
	}
	named := func(p Pod) bool { return v.staying(p.Name) && (request.Instance == "" || request.Instance == p.Name) }
	return v.handTo(named, "operation "+request.Name, request.ID)
}

// result answers the Operation with that ID, if it is still wanted.
func (v View) result(id string, succeeded bool, message string) *api.Result {
	for _, request := range v.Accepted.Requests {
		if request.ID == id {
			return &api.Result{ID: id, Name: request.Name, Succeeded: succeeded, Message: message, Expires: request.Expires}
		}
	}
	return nil
}
