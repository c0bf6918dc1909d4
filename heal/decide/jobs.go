package decide

import (
	"fmt"
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// newJob is a job whose ID tells when it began. The member sets it apart from those of other clusters, and the
// serial from this one's.
func (v View) newJob(kind record.JobKind, m record.Member) *record.Job {
	return &record.Job{ID: fmt.Sprintf("%s%.5s%d", v.Now.UTC().Format("20060102T150405"), m.ID, v.Record.Serial), Kind: kind, Member: m}
}

// jobWork is what the member that has the record's job says of it.
func (v View) jobWork() member.Work {
	if job := v.Record.Job; job != nil {
		if report := v.heard(job.Member.ID); report != nil && report.Work.Job == job.ID {
			return report.Work
		}
	}
	return member.Work{}
}

// deserted says that the job's member is gone, or cannot write. That this controller does not hear it is not enough.
func (v View) deserted() bool {
	m := v.Record.Job.Member
	pod := v.pod(m.Pod)
	if report := v.heard(m.ID); report != nil {
		return report.Disk.Broken()
	}
	return v.replaced(m) || !pod.Ready || pod.NodeLost
}

// worker is the instance that is best spared for a job: a standby that keeps up, or else any that is acceptable.
func (v View) worker(acceptable func(*member.Report) bool) *member.Report {
	var other *member.Report
	for _, pod := range slices.Backward(v.Pods) {
		switch report := pod.Report; {
		case report == nil || report.Edition == 0 || !v.wanted(pod.Name) || !v.fit(report) || !acceptable(report):
		case v.stream(report.ID) == member.Streaming:
			return report
		case other == nil || v.leads(pod):
			other = report
		}
	}
	return other
}

// asked is the oldest Operation with that action and no result.
func (v View) asked(action api.Action) (api.Request, bool) {
	requests := v.requests()
	if i := slices.IndexFunc(requests, func(r api.Request) bool { return r.Action == action }); i >= 0 {
		return requests[i], true
	}
	return api.Request{}, false
}

// quiet says that a swap which only concerns a job would be in the way of nothing.
func (v View) quiet() bool { return v.Record.Change == nil && v.Record.Failover == nil }
