package accept

import (
	"fmt"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/window"
	"github.com/pgkeel/pgkeel/sync/status"
)

// healPatience is how long a report waits for heal to observe a new spec or pause.
const healPatience = 5 * time.Second

// Unconfirmed is how much longer the report should wait for heal, so that Git does not say "paused" while
// a failover could still begin.
func (s *State) Unconfirmed(health *api.Health, now time.Time) time.Duration {
	var wait time.Duration
	var observed time.Time
	if health != nil {
		observed = health.Observed
	}
	if observed.Before(s.Ledger.PauseChanged) {
		wait = s.Ledger.PauseChanged.Add(healPatience).Sub(now)
	}
	if health != nil && observed.Before(s.Ledger.SpecChanged) {
		wait = max(wait, s.Ledger.SpecChanged.Add(healPatience).Sub(now))
	}
	if replacing := s.Ledger.Replacing; replacing != nil {
		wait = max(wait, replacing.Since.Add(healPatience).Sub(now))
	}
	return min(max(wait, 0), healPatience)
}

// Report puts together what sync and heal know. Hold says why no instance may start, if none may.
func (s *State) Report(health *api.Health, hold string, now time.Time) status.Report {
	l := s.Ledger
	r := status.Report{
		Revision: l.Revision, Generation: l.Generation, Refused: l.Refused, Orphaned: l.Orphaned,
		Paused: s.Pause, Flags: l.Flags, SystemID: s.Birth.SystemID, Operations: l.Results,
		RefusedDigest: l.RefusedDigest, Spared: l.Spared, Growth: l.Growth, Token: l.Token, LongPaused: s.longPaused(now),
		Destroyed: s.Birth.Destroyed, Verification: l.Verifier.Last, Rebound: l.Rebound,
	}
	if s.HasSpec() {
		r.Digest = s.digest()
	}
	switch {
	case !s.HasSpec() && l.Refused != "":
		r.Phase = api.Refused
	case !s.HasSpec():
		r.Phase = api.Held
	case hold != "":
		r.Phase, r.Message = api.Held, hold
	case health == nil && (s.Birth.Allowed || s.returns()):
		r.Phase = api.Creating
	case health == nil:
		r.Phase, r.Message = api.Updating, "waiting for heal to report"
	default:
		r.Phase, r.Message, r.Primary = health.Phase, health.Message, health.Primary
		r.Term, r.Copies, r.Instances = health.Term, health.Copies, health.Instances
		r.Warnings, r.Waiting, r.Archive = health.Warnings, health.Waiting, health.Archive
		serving := 0
		for _, instance := range health.Instances {
			if instance.Role != "" {
				serving++
			}
		}
		r.Serving = fmt.Sprintf("%d/%d", serving, *s.Spec.Instances)
		switch settled := r.Phase == api.Ready || r.Phase == api.Hibernated; {
		case settled && l.Replacing != nil:
			r.Phase, r.Message = api.Updating, "replacing the StatefulSet, while its pods keep running"
		case settled && health.Observed.Before(l.SpecChanged):
			r.Phase, r.Message = api.Updating, "waiting for heal to take up the spec"
		}
	}
	return r
}

func (s *State) digest() string {
	cluster := api.PostgresCluster{Spec: s.Spec}
	cluster.Labels, cluster.Annotations = s.Ledger.Labels, s.Ledger.Annotations
	return cluster.Digest()
}

// NextDeadline is when the state will change by time alone. It is zero for never.
func (s *State) NextDeadline(now time.Time) time.Time {
	var next time.Time
	consider := func(t time.Time) {
		if t.After(now) && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	for _, flag := range s.Ledger.Flags {
		consider(flag.Until)
		consider(longAfter(flag))
	}
	consider(window.Verifications(s.Spec.Backup).Next(s.Ledger.Verifier.After))
	return next
}
