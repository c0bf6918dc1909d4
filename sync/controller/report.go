package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/kube"
	"github.com/pgkeel/pgkeel/sync/status"
)

// failurePatience is how long something must keep failing to be worth a commit.
const failurePatience = 3 * time.Second

// report tells Git and the PostgresCluster how the cluster is. It passes on the failure to apply, if any.
func (p *pass) report(ctx context.Context, failure error) error {
	if deadline := p.state.NextDeadline(p.now); !deadline.IsZero() {
		p.queue.AddAfter(p.id, deadline.Sub(p.now))
	}
	report := p.state.Report(p.health, p.hold, p.now)
	switch pulse := p.pulse.Load(); {
	case p.health == nil || p.hold != "" || !p.state.HasSpec():
	case pulse == doubtful:
		return failure // the verdict brings another pass
	case pulse == silent:
		report.Phase, report.Message = api.Unknown, "heal has fallen silent, so nothing fails over; see the container heal of pgkeel's pods"
		report.Serving, report.Instances, report.Warnings, report.Waiting = "", nil, nil, ""
	}
	report.Warnings = slices.Concat(report.Warnings, p.state.StorageWarnings(p.storage()), p.awaited())
	if failure == nil {
		p.memory.failingSince, p.memory.complaint = time.Time{}, ""
	} else if report.Failing = failure.Error(); !p.lasts(failure) {
		return failure
	}
	if wait := p.state.Unconfirmed(p.health, p.now); wait > 0 {
		p.queue.AddAfter(p.id, wait)
		return cmp.Or(failure, p.withdrawReady(ctx, report))
	}
	report = p.cleanReport(report)
	var journal []api.Event
	if p.health != nil {
		for _, event := range p.health.Journal {
			event.Text, event.Detail = p.clean(event.Text), p.remote.Scrub(event.Detail)
			journal = append(journal, event)
		}
	}
	p.publish(report, journal)
	return cmp.Or(failure, p.setStatus(ctx, report))
}

// publish tells Git what is worth a commit, and comes back for what may become so.
func (p *pass) publish(report status.Report, journal []api.Event) {
	journal, ripens := p.memory.damper.Ripe(report, journal, p.now)
	report, stands := p.memory.damper.Filter(report, journal, p.now)
	for _, wait := range []time.Duration{ripens, stands} {
		if wait > 0 {
			p.queue.AddAfter(p.id, wait)
		}
	}
	p.outbox.Publish(p.id, report, journal)
}

// withdrawReady keeps kubectl wait from passing on the strength of the spec before.
func (p *pass) withdrawReady(ctx context.Context, report status.Report) error {
	if report.Phase != api.Updating {
		return nil
	}
	return p.setStatus(ctx, p.cleanReport(report))
}

// reportBlind adds a failure to what Git last said, when the cluster's state cannot even be worked out.
func (p *pass) reportBlind(failure error) error {
	if p.git.Status != nil && p.lasts(failure) {
		report := p.git.Status.Reports[p.id]
		report.Phase, report.Message = api.Held, ""
		report.Failing, report.Serving, report.Instances = p.clean(failure.Error()), "", nil
		if report.SystemID != "" {
			report.Phase = api.Unknown
		}
		report.Format, report.Updated, report.LastEvent = 0, time.Time{}, time.Time{}
		p.outbox.Publish(p.id, report, nil)
	}
	return failure
}

func (p *pass) lasts(failure error) bool {
	if isRace(failure) || errors.Is(failure, kube.ErrLoading) || errors.Is(failure, context.Canceled) {
		return false
	}
	if p.memory.failingSince.IsZero() {
		p.memory.failingSince = p.now
	}
	return p.now.Sub(p.memory.failingSince) >= failurePatience
}

func (p *pass) cleanReport(r status.Report) status.Report {
	r.Message, r.Refused, r.Failing = p.clean(r.Message), p.clean(r.Refused), p.clean(r.Failing)
	r.Instances, r.Operations, r.Flags = slices.Clone(r.Instances), slices.Clone(r.Operations), slices.Clone(r.Flags)
	r.Waiting, r.Warnings = p.clean(r.Waiting), slices.Clone(r.Warnings)
	for i := range r.Warnings {
		r.Warnings[i] = p.clean(r.Warnings[i])
	}
	for i := range r.Instances {
		r.Instances[i].Problem = p.clean(r.Instances[i].Problem)
	}
	for i := range r.Operations {
		r.Operations[i].Message = p.clean(r.Operations[i].Message)
	}
	for i := range r.Flags {
		r.Flags[i].Reason = p.clean(r.Flags[i].Reason)
	}
	if r.Archive != nil {
		archive := *r.Archive
		archive.Failing, r.Archive = p.clean(archive.Failing), &archive
	}
	if check := r.Verification; check != nil {
		r.Verification = &api.Verification{Time: check.Time, Succeeded: check.Succeeded, Message: p.clean(check.Message)}
	}
	if r.Paused != nil {
		r.Paused = &api.Pause{Scope: r.Paused.Scope, Reason: p.clean(r.Paused.Reason), Until: r.Paused.Until}
	}
	return r
}

func (p *pass) setStatus(ctx context.Context, r status.Report) error {
	if p.object == nil {
		return nil // creating it brings another pass
	}
	var old api.Status
	if content, ok := p.object.Object["status"].(map[string]any); ok {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &old); err != nil {
			return err
		}
	}
	next := api.Status{
		Phase: r.Phase, Message: r.Notes(), Primary: r.Primary, Serving: r.Serving, Revision: r.Revision,
		Paused: r.Paused.ScopeAt(p.now), Instances: r.Instances, Warnings: r.Warnings, Waiting: r.Waiting,
		Archive: r.Archive, Verification: r.Verification, ObservedGeneration: p.object.GetGeneration(), Conditions: old.Conditions,
	}
	set := func(kind string, holds bool, reason, message string) {
		condition := metav1.Condition{
			Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: next.ObservedGeneration,
		}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&next.Conditions, condition)
	}
	set(api.ConditionReady, r.Phase == api.Ready, string(r.Phase), r.Message)
	switch {
	case r.Refused != "":
		set(api.ConditionAccepted, false, "Refused", r.Refused)
	case r.Failing != "":
		set(api.ConditionAccepted, false, "Failing", r.Failing)
	case r.Orphaned:
		set(api.ConditionAccepted, false, "Orphaned", "nothing declares the cluster")
	case r.Paused != nil:
		set(api.ConditionAccepted, false, "Paused", "changes wait for the resume")
	case !p.state.HasSpec():
		set(api.ConditionAccepted, false, "Waiting", r.Message)
	default:
		set(api.ConditionAccepted, true, "Accepted", "")
	}
	return p.kube.SetStatus(ctx, p.object, next)
}
