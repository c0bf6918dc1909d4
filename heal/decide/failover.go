package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	// streakWindow is how soon after its back-off a failover must follow the last to lengthen the streak.
	streakWindow = 10 * time.Second
	maxBackoff   = 30 * time.Second
	// clientsFirst keeps the reloads that follow the close of a failover out of the way of clients that reconnect.
	clientsFirst = 200 * time.Millisecond
)

// suspect opens the next term when the primary of this one has failed or has handed over.
func suspect(v View) Action {
	r := v.Record
	why, silence := v.failure()
	if why == "" || r.Count(v.canVote) < r.FenceSize() && !v.needsTerm() {
		return nil // without a fence set a new term has no other primary, and would only keep this one from returning
	}
	next := r.Next()
	next.Term, next.Open, next.Change = r.Term+1, true, nil
	failover := record.Failover{From: r.Primary, Why: why, Began: v.Now.Add(-silence)}
	switch {
	case r.Failover != nil:
		failover = *r.Failover
	case r.Changing(record.Handover):
		failover.Requested, failover.Request = r.Change.Member.ID, r.Change.Request
	case v.Now.Before(backoffEnd(r.Backoff)):
		return nil
	case v.Now.Before(backoffEnd(r.Backoff).Add(streakWindow)):
		next.Backoff.Streak++
	default:
		next.Backoff.Streak = 1
	}
	failover.Opened, failover.Chosen = v.Now, time.Time{}
	next.Failover = &failover
	return Swap{Record: next, Why: why}
}

// needsTerm says that the primary is sound, but can only go on in a new term.
func (v View) needsTerm() bool {
	return v.canVote(v.Record.Primary) && v.heard(v.Record.Primary.ID).Trouble == member.Interrupted
}

// backoffEnd is the earliest time for another unplanned failover. The first two of a streak do not wait.
func backoffEnd(b record.Backoff) time.Time {
	if b.Streak < 2 {
		return b.Ended
	}
	return b.Ended.Add(min(time.Second<<min(b.Streak-1, 5), maxBackoff))
}

// failure gives the reason to replace the primary, if there is one, and how long it took to notice.
// That a controller cannot reach the primary is never a reason.
func (v View) failure() (why string, silence time.Duration) {
	r := v.Record
	primary := v.heard(r.Primary.ID)
	if primary != nil && primary.Record.Term == r.Term && primary.Trouble != "" {
		return v.trouble(primary), 0
	}
	missing := r.Count(func(m record.Member) bool {
		report := v.current(m.ID)
		return report != nil && !report.Record.Open && report.MissesPrimary
	})
	switch {
	case missing < r.FenceSize():
		return "", 0
	case primary != nil && missing == 1:
		return "", 0 // one standby's word against a primary that is there: the standby goes, not the primary
	case primary != nil:
		return r.Primary.Pod + " cut off from its standbys", v.failureTimeout()
	case v.replaced(r.Primary):
		return r.Primary.Pod + " lost its volume", v.failureTimeout()
	case v.pod(r.Primary.Pod).Node == "":
		return "its pod is gone", v.failureTimeout()
	}
	return "no heartbeat from node " + v.pod(r.Primary.Pod).Node, v.failureTimeout()
}

// trouble is the reason for a failover in what the primary says of itself, unless a failover would not help.
func (v View) trouble(primary *member.Report) string {
	switch {
	case primary.Record.Version != v.Record.Version && primary.Trouble == member.HandedOver, primary.Record.Open && !primary.Disk.Broken():
		return "" // it speaks of an earlier record
	case primary.Trouble == member.HandedOver:
		return v.Record.Change.Why
	case primary.Trouble == member.Interrupted:
		return describe(primary)
	case primary.Disk == member.DiskFull, len(v.Record.Voters) == 1:
		return ""
	}
	return describe(primary)
}

// choose closes an open term with a primary that is sure to hold every acknowledged commit.
func choose(v View) Action {
	r := v.Record
	candidates := v.candidates()
	if len(candidates) == 0 {
		return nil
	}
	best := slices.MinFunc(candidates, v.prefer)
	fresh := best.ID != r.Failover.From.ID && best.ID != r.Primary.ID
	ideal := v.fit(best) && fresh && cmp.Or(r.Failover.Requested, best.ID) == best.ID
	votesToCome := r.Count(v.canVote) > len(v.fenced())
	if !ideal && votesToCome && v.Now.Before(r.Failover.Opened.Add(v.failureTimeout())) {
		return nil
	}

	next, failover := r.Next(), *r.Failover
	failover.Chosen = v.Now
	next.Open, next.Primary, next.Failover = false, best.Member, &failover
	if v.pair() {
		next.Quorum = record.Alone(best.Member)
	}
	return Swap{Record: next, Why: fmt.Sprintf("%s is the primary, at %s", best.Pod, best.Fenced)}
}

// fenced holds the reports of the voters that have answered the open term.
func (v View) fenced() []*member.Report {
	var fenced []*member.Report
	for _, voter := range v.Record.Voters {
		if report := v.current(voter.ID); report != nil && report.Fenced != nil {
			fenced = append(fenced, report)
		}
	}
	return fenced
}

// candidates are the voters that are at least as far as every member of some fence set, and the last primary.
// That one holds every commit and is alone in being able to add one, so it can finish a term whose other voters
// have all begun a rewind.
func (v View) candidates() []*member.Report {
	fenced := v.fenced()
	return slices.DeleteFunc(slices.Clone(fenced), func(candidate *member.Report) bool {
		behind := 0
		for _, other := range fenced {
			if other.Fenced.Compare(*candidate.Fenced) <= 0 {
				behind++
			}
		}
		return behind < v.Record.FenceSize() && candidate.ID != v.Record.Primary.ID || candidate.Disk.Broken()
	})
}

// prefer orders candidates, best first. Safety does not depend on it.
func (v View) prefer(a, b *member.Report) int {
	failover := v.Record.Failover
	by := func(good func(*member.Report) bool) int {
		switch {
		case good(a) == good(b):
			return 0
		case good(a):
			return -1
		}
		return 1
	}
	return cmp.Or(
		by(v.fit),
		by(func(r *member.Report) bool { return r.ID == failover.Requested }),
		by(func(r *member.Report) bool { return r.ID != v.Record.Primary.ID }),
		by(func(r *member.Report) bool { return r.Running }),
		by(func(r *member.Report) bool { return !r.Short }),
		by(func(r *member.Report) bool { return v.staying(r.Pod) }),
		b.Fenced.Compare(*a.Fenced),
		cmp.Compare(a.Pod, b.Pod),
	)
}

// fit says that nothing is known which would stop the member from serving as the primary.
func (v View) fit(r *member.Report) bool {
	return !r.Leaving && r.Disk == "" && !v.pod(r.Pod).Terminating
}

// staying says that nothing is planned which would move a primary off that pod.
func (v View) staying(pod string) bool { return v.wanted(pod) && !v.pod(pod).Cordoned }

// route leads clients to the primary, and never back to an earlier term. It does not wait for the promotion, beside
// which kube-proxy can do its part: the primary itself keeps clients out until it has committed under its quorum.
func route(v View) Action {
	if v.Route == nil || !v.gated() || v.Route.Term > v.Record.Term || v.routed() {
		return nil
	}
	return v.wantedRoute()
}

func (v View) wantedRoute() Route {
	return Route{Term: v.Record.Term, Pod: v.heard(v.Record.Primary.ID).Pod}
}

func (v View) gated() bool {
	primary := v.current(v.Record.Primary.ID)
	return !v.Record.Open && primary != nil && primary.Gated
}

func (v View) routed() bool { return v.gated() && v.Route != nil && *v.Route == v.wantedRoute() }

// conclude closes a failover whose primary is routed to, and tells its story.
func conclude(v View) Action {
	r, f := v.Record, v.Record.Failover
	if f == nil || !v.confirmed() || r.Born && (!v.heard(r.Primary.ID).Serving || !v.routed()) || !v.adopted() {
		return nil
	}
	lead := v.lead()
	if v.Now.Sub(lead.Committed).Abs() < clientsFirst {
		return nil
	}
	next := r.Next()
	next.Failover, next.Backoff.Ended = nil, v.Now

	reason, kind := "Failover", "failover"
	if f.Requested != "" {
		reason, kind = "Switchover", "switchover"
	}
	took := max(lead.Committed.Sub(f.Began), v.Routed.Sub(f.Began), 0)
	event := &api.Event{
		Reason: reason, Took: took,
		Text: fmt.Sprintf("%s %s -> %s, %s, %.1f s", kind, f.From.Pod, r.Primary.Pod, f.Why, took.Seconds()),
		Detail: fmt.Sprintf("Term %d: detect %d ms, fence %d ms, promote %d ms, commit %d ms; routed %d ms after the choice.", r.Term,
			f.Opened.Sub(f.Began).Milliseconds(), f.Chosen.Sub(f.Opened).Milliseconds(), lead.Promoted.Sub(f.Chosen).Milliseconds(),
			lead.Committed.Sub(lead.Promoted).Milliseconds(), max(0, v.Routed.Sub(f.Chosen).Milliseconds())),
	}
	return Swap{Record: next, Why: event.Text, Event: event, Result: v.result(f.Request, f.Requested == r.Primary.ID, event.Text)}
}
