package decide

import (
	"fmt"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// changeQuorum moves the voters and copies towards the spec, one step at a time. It does not wait for the first
// commit of a term, which may need the very voter that it is about to add.
func changeQuorum(v View) Action {
	switch {
	case !v.adopted() || v.Record.SystemID == "":
		return nil
	case v.Record.Change != nil:
		return first(v, goAlone, closeChange)
	}
	return first(v, goAlone, lowerCopies, removeVoter, raiseCopies, addVoter)
}

// adopted says that the primary is running and holds the very record in view, so its report speaks of it.
func (v View) adopted() bool {
	return v.lead() != nil && v.heard(v.Record.Primary.ID).Record.Version == v.Record.Version
}

// settled says that nothing is in progress, and that the record's quorum holds every commit.
func (v View) settled() bool {
	return v.adopted() && v.Record.Change == nil && v.Record.Failover == nil && v.lead().Confirmed == v.Record.Version
}

// pair says that the cluster is one whose survivor commits alone.
func (v View) pair() bool { return v.instances() <= 2 && len(v.Record.Voters) == 2 }

// goAlone takes the other voter of a pair out of the record, along with any that are left over from before. One step
// is safe here, because the fence set that remains is the primary, which holds everything.
func goAlone(v View) Action {
	r := v.Record
	if v.instances() > 2 || len(r.Voters) == 1 {
		return nil
	}
	others := r.Without(r.Primary.ID).Voters
	moving, _ := v.moving()
	for _, other := range others {
		report := v.heard(other.ID)
		failing := report != nil && (report.Leaving || report.Trouble != "" && !v.holdsCommits(other))
		if !failing && v.stream(other.ID) != member.Lost && (v.wanted(other.Pod) && other.Pod != moving || !v.pair()) {
			return nil
		}
	}
	if !r.Changing(record.GoAlone) {
		// A primary that is heard but cannot hear misses its standby too. Left alone with the record, it would stop for good.
		return v.begin(r.Quorum, record.Change{Kind: record.GoAlone, Member: r.Primary})
	}
	next := r.Next()
	next.Quorum, next.Change = record.Alone(r.Primary), nil
	why := fmt.Sprintf("%s commits alone, without %s", r.Primary.Pod, others[0].Pod)
	return Swap{Record: next, Why: why, Event: &api.Event{Reason: "SingleCopy", Text: why}}
}

// closeChange ends the change in progress, or gives up one that would keep commits waiting.
func closeChange(v View) Action {
	r, lead := v.Record, v.lead()
	next := r.Next()
	next.Change = nil
	switch {
	case r.Changing(record.Handover), r.Changing(record.Bounce):
		return nil
	case !r.Tightening() && lead.Enforced == r.Version, r.Tightening() && lead.Confirmed == r.Version:
		next.Quorum = r.Enforced()
		return Swap{Record: next, Why: fmt.Sprintf("%d of %d voters hold each commit", next.Copies, len(next.Voters))}
	case r.Tightening() && !v.canCommit(r.Enforced()):
		return Swap{Record: next, Why: "too few standbys stream for " + string(r.Change.Kind)}
	}
	return nil
}

// begin opens a change, with the quorum that the record has while it lasts.
func (v View) begin(quorum record.Quorum, change record.Change) Action {
	next := v.Record.Next()
	next.Quorum, next.Change = quorum, &change
	return Swap{Record: next, Why: string(change.Kind) + " " + change.Member.Pod}
}

func addVoter(v View) Action {
	moving, _ := v.moving()
	for _, pod := range v.Pods {
		report := pod.Report
		if report != nil && !v.Record.Votes(report.ID) && v.wanted(pod.Name) && pod.Name != moving &&
			v.canVote(report.Member) && v.fit(report) && report.Trouble == "" && v.holdsCommits(report.Member) {
			return v.begin(v.Record.With(report.Member), record.Change{Kind: record.AddVoter, Member: report.Member})
		}
	}
	return nil
}

func removeVoter(v View) Action {
	r := v.Record
	moving, _ := v.moving()
	for _, voter := range r.Voters {
		report := v.heard(voter.ID)
		emptied := report != nil && report.Data != member.Whole && report.Repair != member.ByRewind && !v.holdsCommits(voter)
		gone := !v.wanted(voter.Pod) || voter.Pod == moving || v.replaced(voter) || emptied || v.lostForGood(v.pod(voter.Pod)) != ""
		// A scale-down to one ends as a pair whose primary goes alone, so it keeps the voter that is to take over.
		if gone && voter.ID != r.Primary.ID && len(r.Voters) > 2 && v.canCommit(r.Without(voter.ID)) {
			return v.begin(r.Quorum, record.Change{Kind: record.RemoveVoter, Member: voter})
		}
	}
	return nil
}

func raiseCopies(v View) Action {
	r := v.Record
	// Copies rise only as far as a cluster made of the voters that stream would have them.
	if r.Copies >= record.CopiesFor(min(v.instances(), r.Count(v.holdsCommits))) {
		return nil
	}
	return v.begin(r.Quorum, record.Change{Kind: record.RaiseCopies})
}

func lowerCopies(v View) Action {
	r := v.Record
	if r.Copies <= max(2, record.CopiesFor(v.instances())) {
		return nil
	}
	return v.begin(record.Quorum{Voters: r.Voters, Copies: r.Copies - 1}, record.Change{Kind: record.LowerCopies})
}
