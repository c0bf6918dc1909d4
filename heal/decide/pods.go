package decide

import (
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	// kube-proxy applies one change a second, and a failover's route must be that one. So labels wait for
	// labelDelay after a failover, and for labelPatience during one.
	labelDelay    = 500 * time.Millisecond
	labelPatience = 3 * time.Second
)

// scale gives the StatefulSet the instances of the spec, but takes no pod away from a voter.
func scale(v View) Action {
	replicas := v.instances()
	if replicas > 0 {
		for _, voter := range v.newest().Voters {
			replicas = max(replicas, names.Ordinal(voter.Pod)+1)
		}
	}
	if v.Replicas == nil || *v.Replicas == replicas || v.paused() == api.ScopeAll {
		return nil
	}
	return Scale{Replicas: replicas}
}

// label keeps the read Services on the instances that can answer. It goes by the primary's word, on which
// controllers with different views agree.
func label(v View) Action {
	r := v.Record
	if r.Failover != nil && v.Now.Sub(r.Failover.Opened) < labelPatience || v.Now.Sub(r.Backoff.Ended).Abs() < labelDelay {
		return nil
	}
	for _, pod := range v.Pods {
		role := v.role(pod)
		known := pod.Report != nil || v.stream(v.voterIn(pod.Name)) == member.Lost || v.voterIn(pod.Name) == ""
		deposed := r.Failover != nil && pod.Name == r.Failover.From.Pod && !v.confirmed()
		if role != pod.Role && !pod.Terminating && (v.confirmed() && known || deposed) {
			return Label{Pod: pod.Name, Role: role}
		}
	}
	return nil
}

// role is the role in which the pod takes clients, if any.
func (v View) role(pod Pod) string {
	switch report := pod.Report; {
	case report == nil || !report.Serving || !v.confirmed():
		return ""
	case report.ID == v.Record.Primary.ID:
		return names.RolePrimary
	case v.stream(report.ID) == member.Streaming:
		return names.RoleStandby
	}
	return ""
}

// due says why the pod has to be made anew, if it has.
func (p Pod) due() string {
	switch {
	case p.Outdated:
		return "rolling update"
	case p.Report != nil && p.Report.PendingRestart:
		return "restart for a parameter"
	}
	return ""
}

// whole says that every instance serves and votes, so that one may be disturbed.
func (v View) whole() bool {
	disturbed := slices.ContainsFunc(v.Pods, func(p Pod) bool {
		return p.Terminating || v.role(p) == "" || !v.Record.Votes(p.Report.ID)
	})
	return v.settled() && len(v.Pods) == v.instances() && !disturbed && v.Record.Copies >= min(2, v.instances())
}

// replaceBroken lets an outdated pod go that does not even run, since the update may be its cure.
func replaceBroken(v View) Action {
	for _, pod := range v.Pods {
		failing := pod.Waiting != "" || pod.Report != nil && pod.Report.Trouble == member.Died
		if pod.Outdated && failing && !pod.Ready && !pod.Terminating && v.paused() != api.ScopeAll {
			return Restart{Pod: pod.Name, Why: "it does not run, and its spec has changed"}
		}
	}
	return nil
}

// roll restarts the standbys that are due, one at a time. The primary hands over instead, unless it is alone.
func roll(v View) Action {
	if v.paused() != "" || !v.whole() {
		return nil
	}
	for _, pod := range slices.Backward(v.Pods) {
		if pod.due() != "" && (pod.Report.ID != v.Record.Primary.ID || len(v.Pods) == 1) {
			return Restart{Pod: pod.Name, Why: pod.due()}
		}
	}
	return nil
}

// lostForGood says why the pod's volume has been out of reach for so long that a new one is the way back.
func (v View) lostForGood(pod Pod) string {
	if pod.Unready.IsZero() || v.Now.Sub(pod.Unready) < v.Accepted.Spec.RebuildAfter.Duration {
		return ""
	}
	switch {
	case pod.Report != nil && pod.Report.Disk.Broken():
		return "its disk is " + string(pod.Report.Disk)
	case pod.Report != nil:
		return ""
	case pod.NodeLost:
		return "node " + pod.Node + " is gone"
	case pod.Node == "":
		return "no node can run it with its volume"
	}
	return ""
}

// discard gives up such a volume, once it has left the voters and while the primary runs. It does not wait for a
// commit, which may need the very member that replaces it.
func discard(v View) Action {
	if !v.adopted() {
		return nil
	}
	for _, pod := range v.Pods {
		if why := v.lostForGood(pod); why != "" && v.voterIn(pod.Name) == "" {
			return Discard{Pod: pod.Name, Why: why}
		}
	}
	return nil
}
