package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// returnRetry spaces out the attempts of a cluster that has lost every volume to return from the bucket.
const returnRetry = 30 * time.Second

// stage has a member recover the target of a restore beside its data. The cluster runs on meanwhile, if it runs.
func stage(v View) Action {
	r := v.Record
	request, ok := v.asked(api.Restore)
	if !ok && !v.bereft() || r.Doing(record.Restore) || v.handingOver() {
		return nil
	}
	worker := v.worker(func(report *member.Report) bool { return report.Data != member.Foreign })
	switch {
	case !ok:
	case v.Accepted.Spec.Backup == nil:
		return v.answer(request, false, "the spec has no backup")
	case r.Doing(record.Found) && request.Target != bucket.Target{}:
		return v.aim(request)
	case r.SystemID == "":
		return v.answer(request, false, "the cluster has no data yet")
	case slices.ContainsFunc(v.Pods, func(p Pod) bool { return p.Report != nil && p.Report.Edition == 0 }):
		return v.answer(request, false, "the pods have not all been updated to this version of pgkeel")
	case !v.Now.Before(request.Expires):
		return v.answer(request, false, "it expired before an instance could begin")
	}
	if worker == nil || v.paused() != "" {
		return nil
	}
	job := v.newJob(record.Restore, worker.Member)
	job.Request, job.Target = request.ID, request.Target
	text := "restoring beside the data of " + worker.Pod
	if !ok {
		text = "every volume is lost; returning from the bucket on " + worker.Pod
	}
	return Swap{Record: r.WithJob(job), Why: text, Event: &api.Event{Reason: "Restoring", Text: text}}
}

// bereft says that no volume holds the cluster's data any more, by a proof that is newer than that data.
func (v View) bereft() bool {
	r, accepted := v.Record, v.Accepted
	proven := accepted.Birth.Bare && accepted.Changed.After(r.Lineage.Began) && len(v.Pods) >= v.instances() &&
		!slices.ContainsFunc(v.Pods, func(p Pod) bool { return p.Report == nil || p.Report.Data != member.Blank })
	return proven && r.SystemID != "" && accepted.Spec.Backup != nil && v.Now.Sub(r.Attempt.Ended) >= returnRetry
}

// aim gives a rebirth another target than the archive's end, which may be beyond a hole.
func (v View) aim(request api.Request) Action {
	job := *v.Record.Job
	switch {
	case job.Request != request.ID:
		job.Request, job.Target = request.ID, request.Target
		return Swap{Record: v.Record.WithJob(&job), Why: "the rebirth has a target"}
	case v.Now.Before(request.Expires):
		return nil
	}
	return v.answer(request, false, "it expired: "+v.jobWork().Note)
}

// handingOver says that the primary is stopping for the very record in view. A swap would have it start again.
func (v View) handingOver() bool {
	return v.Record.Changing(record.Handover) && v.canVote(v.Record.Primary)
}

// sow ends a job that stages data. What has been staged becomes the cluster's in this one swap.
func sow(v View) Action {
	r, work := v.Record, v.jobWork()
	switch {
	case !r.Doing(record.Found) && !r.Doing(record.Restore), work.Seed.SystemID == "" && v.handingOver():
		return nil
	case r.Doing(record.Restore) && (work.Failure != "" || v.deserted() && !v.returning()):
		text := "the restore failed, and the data is untouched: " + cmp.Or(work.Failure, r.Job.Member.Pod+" was lost")
		next := r.WithJob(nil)
		if r.Job.Request == "" {
			next.Attempt.Ended = v.Now.UTC()
		}
		return Swap{Record: next, Why: text, Event: &api.Event{Reason: "RestoreFailed", Text: text}, Result: v.result(r.Job.Request, false, text)}
	case !work.Done || v.paused() != "":
		return nil
	case work.Seed.SystemID == "" && v.Accepted.Birth.Allowed:
		return Swap{Record: r.WithJob(nil), Why: "the bucket holds no earlier life"}
	case work.Seed.SystemID == "":
		return nil
	}
	next := r.WithJob(nil)
	// The seed is promoted like any standby, onto the timeline of its term. Clients wait for its second copy.
	next.Term, next.SystemID, next.Born = max(r.Term, work.Seed.Timeline)+1, work.Seed.SystemID, false
	next.Open, next.Primary, next.Quorum = false, r.Job.Member, record.Alone(r.Job.Member)
	next.Change, next.Failover, next.Attempt = nil, nil, record.Attempt{}
	next.Lineage = record.Lineage{ID: r.Job.ID, Term: next.Term, Began: v.Now.UTC(), Root: r.Job.ID, Descent: work.Seed.Descent}
	if r.Doing(record.Restore) {
		next.Lineage.Root, next.Lineage.Predecessor = r.Lineage.Root, r.Primary.ID
	}
	event := &api.Event{Reason: "Restored", Text: work.Note}
	if v.Accepted.Spec.Import != nil && work.Seed.Descent == (record.Descent{}) {
		event.Reason = "Imported"
	}
	return Swap{Record: next, Why: work.Note, Event: event, Result: v.result(r.Job.Request, true, work.Note)}
}

// returning says that the job's member may be back soon, as after a restart of its pod, and would then go on.
func (v View) returning() bool {
	m := v.Record.Job.Member
	pod := v.pod(m.Pod)
	return pod.Report == nil && v.wanted(m.Pod) && !pod.NodeLost && (pod.Unready.IsZero() || v.Now.Sub(pod.Unready) < arrival)
}

// cutOver tells the member that follows a server elsewhere to take over from it, for as long as an Operation asks.
func cutOver(v View) Action {
	r, source := v.Record, v.Accepted.Spec.Import
	request, ok := v.asked(api.Cutover)
	switch {
	case ok && (source == nil || source.Method != origin.Physical || r.SystemID != ""):
		return v.answer(request, false, "no physical import is under way")
	case !r.Doing(record.Found) || v.jobWork().Done || r.Job.Target != bucket.Target{}:
		return nil
	case ok && !v.Now.Before(request.Expires):
		return v.answer(request, false, "it expired: "+v.jobWork().Note)
	case r.Job.Request == request.ID || ok && v.paused() != "":
		return nil
	}
	job := *r.Job
	job.Request = request.ID
	return Swap{Record: r.WithJob(&job), Why: "the cutover is asked for, or no longer"}
}

// staging says how far a job that stages data has come, if there is one.
func (v View) staging() string {
	r := v.Record
	if !r.Doing(record.Found) && !r.Doing(record.Restore) {
		return ""
	}
	if pod := v.pod(r.Job.Member.Pod); pod.Report == nil {
		return r.Job.Member.Pod + ": " + v.problem(pod)
	}
	return cmp.Or(v.jobWork().Note, "preparing the data")
}
