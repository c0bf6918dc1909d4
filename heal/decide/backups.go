package decide

import (
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/window"
)

// A backup that failed is tried again after firstRetry, and after twice as long each time up to lastRetry.
const (
	firstRetry = 5 * time.Second
	lastRetry  = time.Hour
)

// archive is what the term's primary says of the archive.
func (v View) archive() member.Archive {
	if v.lead() == nil {
		return member.Archive{}
	}
	return v.heard(v.Record.Primary.ID).Archive
}

// backUp begins a base backup that is due or asked for.
func backUp(v View) Action {
	r := v.Record
	request, asked := v.asked(api.TakeBackup)
	switch {
	case asked && v.Accepted.Spec.Backup == nil:
		return v.answer(request, false, "the spec has no backup")
	case asked && (r.Job == nil || r.Job.Request != request.ID) && !v.Now.Before(request.Expires):
		return v.answer(request, false, "it expired before a backup could begin")
	case v.Accepted.Spec.Backup == nil || r.Job != nil || !r.Born || !v.settled() || !asked && !v.backupDue():
		return nil
	}
	// The primary stands in only for standbys that are not about to be there.
	worker := v.worker(func(report *member.Report) bool {
		return report.Serving && (v.stream(report.ID) == member.Streaming || report.ID == r.Primary.ID && !v.expectsStandby())
	})
	if worker == nil {
		return nil
	}
	job := v.newJob(record.Backup, worker.Member)
	job.Request = request.ID
	return Swap{Record: r.WithJob(job), Why: worker.Pod + " takes a backup"}
}

func (v View) expectsStandby() bool {
	for _, pod := range v.Pods {
		if !v.leads(pod) && v.wanted(pod.Name) && (v.arriving(pod) || pod.Report != nil && v.holdsCommits(pod.Report.Member) && pod.Report.Edition > 0) {
			return true
		}
	}
	return false
}

// backupDue goes by what the bucket holds, so that a missed run is made up once, whatever was lost meanwhile.
func (v View) backupDue() bool {
	archive, last := v.archive(), v.Record.Attempt
	switch {
	case !archive.Surveyed || !archive.AsOf.Equal(last.Ended) || archive.Failing != "":
		return false
	case last.Failures > 0 && v.Now.Sub(last.Ended) < min(firstRetry<<min(last.Failures-1, 10), lastRetry):
		return false
	}
	return archive.Baseless || window.Backups(v.Accepted.Spec.Backup).Due(archive.LastBackup, v.Now)
}

// endBackup closes a backup that is complete, has failed, or is no longer wanted.
func endBackup(v View) Action {
	r, work := v.Record, v.jobWork()
	if !r.Doing(record.Backup) || !v.quiet() {
		return nil
	}
	switch {
	case work.Done:
	case v.Accepted.Spec.Backup == nil:
		work.Failure = "the spec has no backup any more"
	case v.deserted():
		work.Failure = r.Job.Member.Pod + " was lost"
	default:
		return nil
	}
	next := r.WithJob(nil)
	next.Attempt = record.Attempt{Ended: v.Now.UTC()}
	event := &api.Event{Reason: api.ReasonBackedUp, Text: work.Note + " on " + r.Job.Member.Pod}
	if work.Failure != "" {
		next.Attempt.Failures, next.Attempt.Why = r.Attempt.Failures+1, work.Failure
		event = &api.Event{Reason: "BackupFailed", Text: "the backup failed: " + work.Failure}
	}
	swap := Swap{Record: next, Why: event.Text, Result: v.result(r.Job.Request, work.Failure == "", event.Text)}
	if next.Attempt.Failures <= 1 { // the status keeps warning of further ones
		swap.Event = event
	}
	return swap
}

// archiveHealth keeps what was known while a new primary finds its feet.
func (v View) archiveHealth() *api.Archive {
	if v.Accepted.Spec.Backup == nil || v.Record.SystemID == "" {
		return nil
	}
	health, archive := api.Archive{Life: v.Record.Life().String()}, v.archive()
	if before := v.Health.Archive; before != nil && before.Life == health.Life {
		health = *before
	}
	if archive.Surveyed {
		health.RestorableFrom, health.RestorableUntil, health.LastBackup = archive.From.UTC(), archive.Until.UTC(), archive.LastBackup.UTC()
	}
	if archive.Surveyed || archive.Failing != "" {
		health.Failing = archive.Failing
	}
	return &health
}

func (v View) backupWarnings() (warnings []string) {
	health := v.archiveHealth()
	if health == nil {
		return nil
	}
	if v.lead() != nil && v.heard(v.Record.Primary.ID).Edition == 0 {
		warnings = append(warnings, "there are no backups until the primary's pod has been updated")
	}
	if health.Failing != "" {
		warnings = append(warnings, "WAL archiving fails: "+health.Failing)
	}
	if archive := v.archive(); archive.Baseless && !archive.LastBackup.IsZero() {
		warnings = append(warnings, "WAL was lost before it could be archived, so the latest commits cannot be restored until the next backup")
	}
	if last := v.Record.Attempt; last.Failures > 0 {
		warnings = append(warnings, "the last backup failed: "+last.Why)
	}
	return warnings
}
