package decide

import (
	"fmt"
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// unknownTerms is how many terms a promote skips when the record is lost, since absent members may have seen some.
const unknownTerms = 100

// requests are the Operations that have no result, oldest first.
func (v View) requests() []api.Request {
	return slices.DeleteFunc(slices.Clone(v.Accepted.Requests), func(request api.Request) bool {
		return slices.ContainsFunc(v.Health.Results, func(r api.Result) bool { return r.ID == request.ID })
	})
}

// request is the switchover, restart or rebuild whose turn it is. The others wait for none of those.
func (v View) request() (api.Request, bool) {
	for _, request := range v.requests() {
		if request.Action == api.Switchover || request.Action == api.Restart || request.Action == api.Rebuild {
			return request, true
		}
	}
	return api.Request{}, false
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

func (v View) answer(request api.Request, succeeded bool, message string) Action {
	return Swap{Record: v.Record, Why: message, Result: v.result(request.ID, succeeded, message)}
}

// concerns says whether a restart or rebuild has yet to reach that pod.
func concerns(request api.Request, pod Pod) bool {
	switch {
	case request.Instance != "" && request.Instance != pod.Name:
		return false
	case request.Action == api.Restart:
		return pod.Created.Before(request.Since)
	default:
		return request.Action == api.Rebuild && !pod.Claimed.IsZero() && pod.Claimed.Before(request.Since)
	}
}

// settle answers an Operation that is done, or has nothing to wait for. The rules for handovers, restarts and
// moves do the work itself.
func settle(v View) Action {
	request, ok := v.request()
	if !ok || v.Record.Failover != nil || v.Record.Changing(record.Handover) {
		return nil
	}
	var named, left int
	for _, pod := range v.Pods {
		if request.Instance == "" || request.Instance == pod.Name {
			named++
		}
		if concerns(request, pod) && !pod.Terminating {
			left++
		}
	}
	switch switchover := request.Action == api.Switchover; {
	case request.Instance != "" && !v.wanted(request.Instance):
		return v.answer(request, false, "there is no instance "+request.Instance)
	case switchover && request.Instance == v.Record.Primary.Pod:
		return v.answer(request, true, request.Instance+" is the primary already")
	case v.instances() == 1 && request.Action != api.Restart:
		return v.answer(request, false, "there is no standby")
	case (switchover || named > 0 && left == named) && !v.Now.Before(request.Expires):
		return v.answer(request, false, "it expired before the cluster could do without the instance")
	case !switchover && left == 0 && v.back(request):
		return v.answer(request, true, "the "+string(request.Action)+" is complete")
	}
	return nil
}

// back says that the instances which an Operation names all serve again.
func (v View) back(request api.Request) bool {
	if request.Instance == "" {
		return v.whole()
	}
	pod := v.pod(request.Instance)
	return !pod.Terminating && v.role(pod) != ""
}

// force carries out a promote: it opens a term whose voters are the members at hand, on a person's word that the
// others are off. What only those hold is lost. It does not wait its turn, since nothing else can run without it.
func force(v View) Action {
	request, ok := v.asked(api.Promote)
	if !ok || v.paused() == api.ScopeAll {
		return nil
	}
	r := v.newest()
	var survivors []record.Member
	for _, pod := range v.Pods {
		if report := pod.Report; report != nil && v.canVote(report.Member) && report.SystemID == r.SystemID &&
			report.Record.Lineage.ID == r.Lineage.ID &&
			(request.Instance == "" || request.Instance == pod.Name) {
			survivors = append(survivors, report.Member)
		}
	}
	if refusal := v.refuseForce(request, r, survivors); refusal != "" {
		return v.answer(request, false, refusal)
	}
	next, why := r.Next(), "operation "+request.Name
	next.Term, next.Open, next.Change = r.Term+1, true, nil
	if v.stale() {
		next.Term += unknownTerms
	}
	next.Quorum = record.Quorum{Voters: survivors, Copies: 1}
	next.Failover = &record.Failover{From: r.Primary, Why: why, Began: v.Now, Opened: v.Now}
	return Swap{Record: next, Why: why, Result: v.result(request.ID, true, "going on without the commits that only the absent voters hold")}
}

func (v View) refuseForce(request api.Request, r record.Record, survivors []record.Member) string {
	switch {
	case !v.Now.Before(request.Expires):
		return "it has expired"
	case !v.stale() && (r.Count(v.canVote) >= r.FenceSize() || v.canVote(r.Primary)):
		return "the cluster can recover without losing a commit"
	case len(survivors) == 0:
		return "no instance with whole data answers"
	}
	for _, pod := range request.PoweredOff {
		if report := v.pod(pod).Report; report != nil && report.Data == member.Whole {
			return pod + " is not powered off"
		}
	}
	for _, voter := range r.Voters {
		if v.heard(voter.ID) == nil && !v.replaced(voter) && !slices.Contains(request.PoweredOff, voter.Pod) {
			return fmt.Sprintf("%s may still run; power it off and name it in poweredOff", voter.Pod)
		}
	}
	return ""
}
