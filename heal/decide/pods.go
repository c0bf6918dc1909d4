package decide

import (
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

// lostForGood says why the pod's volume has been out of reach for so long that a new one is the way back.
func (v View) lostForGood(pod Pod) string {
	long := func(since time.Time) bool { return v.Now.Sub(since) >= v.Accepted.Spec.RebuildAfter.Duration }
	if pod.Unready.IsZero() || !long(pod.Unready) {
		return ""
	}
	switch {
	case pod.Report != nil && pod.Report.Disk.Broken() && long(pod.Report.DiskSince):
		return "its disk is " + string(pod.Report.Disk)
	case pod.Report != nil:
		return ""
	case pod.NodeLost:
		return "node " + pod.Node + " is gone"
	case pod.Node == "" && !pod.Claimed.IsZero() && v.halted() == "":
		return "no node can run it with its volume"
	}
	return ""
}

// discard gives up such a volume, or one that is to be moved, while the primary runs. The member leaves the voters
// first, unless that takes a commit which only its replacement can make possible.
func discard(v View) Action {
	if !v.adopted() {
		return nil
	}
	moving, why := v.moving()
	for _, pod := range v.Pods {
		if v.leads(pod) || v.voterIn(pod.Name) != "" && (!v.starved() || v.lostForGood(pod) == "") {
			continue
		}
		if lost := v.lostForGood(pod); lost != "" {
			return Discard{Pod: pod.Name, Why: lost, Force: true}
		}
		if pod.Name == moving && !pod.Terminating {
			return Discard{Pod: pod.Name, Why: why}
		}
	}
	return nil
}
