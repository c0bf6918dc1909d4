package decide

import (
	"fmt"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// found writes the first record, which lets one member run initdb, or look for data elsewhere first. It names another founder if that one's volume
// is replaced before it has any data.
func found(v View) Action {
	r := v.Record
	if r.SystemID != "" || r.Exists() && !v.replaced(r.Primary) || v.birthObstacle() != "" {
		return nil
	}
	if v.Pods[0].Report.Record.Version != r.Version {
		return nil // an old report may be of the volume that was replaced
	}
	next, founder := r.Next(), v.Pods[0].Report.Member
	if spec := v.Accepted.Spec; spec.Backup != nil || spec.Origin != (origin.Origin{}) || r.Job != nil {
		if v.Pods[0].Report.Edition == 0 {
			return nil // it would run initdb
		}
		next = r.WithJob(v.newJob(record.Found, founder))
	}
	next.Term, next.Primary, next.Quorum = 1, founder, record.Alone(founder)
	return Swap{Record: next, Why: next.Primary.Pod + " creates the database"}
}

// birthObstacle says why the cluster may not be founded now. A volume that has not been seen may hold data.
func (v View) birthObstacle() string {
	if v.paused() == api.ScopeAll {
		return "the cluster is paused"
	}
	if len(v.Pods) < v.instances() {
		return "waiting for the pods"
	}
	for _, pod := range v.Pods {
		if pod.Report == nil || pod.Report.Data != member.Blank {
			return pod.Name + ": " + v.problem(pod)
		}
	}
	if v.Accepted.Birth.Bare && v.Accepted.Spec.Backup != nil {
		return "" // it may return from the bucket
	}
	return v.earlierLife()
}

// earlierLife says why the cluster may not start with other data than its own.
func (v View) earlierLife() string {
	switch birth := v.Accepted.Birth; {
	case birth.SystemID != "":
		return fmt.Sprintf("this cluster had a database (system identifier %s) that none of its volumes holds, "+
			"and pgkeel does not replace it with an empty one", birth.SystemID)
	case !birth.Allowed:
		return "not creating a database: " + birth.Obstacle
	}
	return ""
}

// christen records the system identifier, and later lets clients in once their commits have a second copy.
func christen(v View) Action {
	next := v.Record.Next()
	primary := v.current(v.Record.Primary.ID)
	switch {
	case v.Record.SystemID == "" && v.Record.Job == nil && primary != nil && primary.Data == member.Whole:
		next.SystemID = primary.SystemID
		return Swap{Record: next, Why: "the system identifier is " + next.SystemID}
	case !next.Born && v.settled() && next.Copies >= min(2, record.CopiesFor(v.instances())):
		next.Born = true
		return Swap{Record: next, Why: "clients may come in"}
	}
	return nil
}

// stale says that the stored record was lost or rolled back. Nothing may be decided from it.
func (v View) stale() bool { return v.newest().After(v.Record.Version) }

// newest is the latest record of this cluster that anyone is known to hold.
func (v View) newest() record.Record {
	newest := v.Record
	consider := func(r record.Record) {
		if r.After(newest.Version) && (newest.SystemID == "" || r.Kin(newest)) && v.ours(r) {
			newest = r
		}
	}
	consider(v.Remembered)
	for _, pod := range v.Pods {
		if pod.Report != nil && pod.Report.Data != member.Foreign {
			consider(pod.Report.Record)
		}
	}
	return newest
}

func (v View) ours(r record.Record) bool {
	known := v.Accepted.Birth.SystemID
	return v.Record.SystemID != "" || known == "" || r.SystemID == known
}

// restore stores the newest record again.
func restore(v View) Action {
	if v.restoreObstacle() != "" {
		return nil
	}
	newest := v.newest()
	return Swap{Record: newest, Why: fmt.Sprint("the stored record is behind version ", newest.Version)}
}

// restoreObstacle says why the newest record in sight may not be the newest there is. Most voters hear of every
// term before it has a primary, so a majority that knows of no later one shows that there is none.
func (v View) restoreObstacle() string {
	newest := v.newest()
	heard := newest.Count(func(m record.Member) bool { return v.heard(m.ID) != nil })
	if newest.Version == v.Remembered.Version && heard > 0 || 2*heard > len(newest.Voters) {
		return ""
	}
	return "the record was lost or rolled back, and restoring it needs more of its voters: " + v.absentees(newest.Quorum)
}
