package status

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

// transitions are the subjects of the commits that lead from one report to the next, journal events aside.
// With none, the difference is not worth a commit.
func transitions(old, next Report) []string {
	var lines []string
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	for _, result := range next.Operations {
		known := slices.ContainsFunc(old.Operations, func(r api.Result) bool { return r.ID == result.ID })
		add(!known && result.Succeeded, "%s", withCause("operation "+result.Name+" succeeded", result.Message))
		add(!known && !result.Succeeded, "%s", withCause("operation "+result.Name+" failed", result.Message))
	}
	add(next.Rebound.After(old.Rebound), "every claim was deleted, so it goes back to its retained volumes")
	add(old.Paused != nil && next.Paused == nil && !next.ended(), "resumed")
	if next.Paused != nil && !same(old.Paused, next.Paused) {
		lines = append(lines, describePause(*next.Paused))
	}
	add(old.LongPaused.IsZero() && !next.LongPaused.IsZero(), "still paused, since %s", next.LongPaused.Format(time.RFC3339))
	add(!old.Orphaned && next.Orphaned, "orphaned: its spec is gone, and it keeps running%s", spared(next))
	add(old.Orphaned && !next.Orphaned && !next.ended(), "declared again")
	add(old.Refused != next.Refused && next.Refused != "", "refused: %s", next.Refused)
	add(old.Failing != next.Failing && next.Failing != "", "cannot apply: %s", next.Failing)

	newSpec := old.Revision != next.Revision || old.Generation != next.Generation
	add(next.Phase != api.Refused && (old.Phase != next.Phase || newSpec || old.Message != next.Message), "%s", describePhase(next))
	lines = append(lines, notices(old, next)...)
	if len(lines) > 0 {
		return lines
	}
	for _, warning := range without(old.Warnings, next.Warnings) {
		lines = append(lines, "warning cleared: "+warning)
	}
	add(old.Waiting != next.Waiting, "nothing waits for a maintenance window")
	add(old.Token != next.Token, "has a new token")
	add(old.Refused != next.Refused, "no longer refused")
	add(old.Failing != next.Failing, "applied")
	add(old.SystemID != next.SystemID, "has system identifier %s", next.SystemID)
	add(!same(old.Flags, next.Flags) && len(old.Flags)+len(next.Flags) > 0, "pause flags changed")
	return lines
}

// notices are the subjects for what is new and leaves the phase as it is.
func notices(old, next Report) []string {
	var lines []string
	for _, warning := range without(next.Warnings, old.Warnings) {
		lines = append(lines, "warning: "+warning)
	}
	for _, volume := range slices.Sorted(maps.Keys(next.Growth)) {
		if next.Growth[volume] != old.Growth[volume] {
			lines = append(lines, next.Growth[volume])
		}
	}
	if check := next.Verification; check != nil && !same(check, old.Verification) {
		lines = append(lines, describeVerification(*check))
	}
	if next.Waiting != old.Waiting && next.Waiting != "" {
		lines = append(lines, "waiting: "+next.Waiting)
	}
	return lines
}

func without(list, other []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(text string) bool { return slices.Contains(other, text) })
}

func (r Report) ended() bool {
	return r.Phase == api.Gone || r.Phase == api.Destroying || r.Phase == api.Destroyed
}

func spared(r Report) string {
	if r.Spared == "" {
		return ""
	}
	return " (not destroyed: " + r.Spared + ")"
}

// outdated says whether the file would mislead, although nothing has happened that has a name of its own.
func outdated(old, next Report) bool {
	old.Updated, old.LastEvent = next.Updated, next.LastEvent
	if old.Archive != nil && next.Archive != nil {
		// The ends of the window move by themselves, and ride along with the next commit.
		archive := *old.Archive
		archive.RestorableFrom, archive.RestorableUntil = next.Archive.RestorableFrom, next.Archive.RestorableUntil
		old.Archive = &archive
	}
	return next.Phase != api.Creating && !same(old, next)
}

func same(a, b any) bool { return bytes.Equal(encode(a), encode(b)) }

func describePhase(r Report) string {
	text := string(r.Phase)
	switch {
	case r.Phase == api.Degraded, r.Phase == api.Unavailable, r.Phase == api.Unknown:
	case r.Revision != "":
		text += " at " + Short(r.Revision)
	case r.Generation != 0:
		text += fmt.Sprintf(" at generation %d", r.Generation)
	}
	return withCause(text, r.Message)
}

func describePause(p api.Pause) string {
	text := "paused"
	if p.Reason != "" {
		text += " (" + p.Reason + ")"
	}
	if p.Scope == api.ScopeChanges {
		text += ", changes only"
	}
	if !p.Until.IsZero() {
		text += ", until " + p.Until.Format(time.RFC3339)
	}
	return text
}

func describeVerification(v api.Verification) string {
	if v.Succeeded {
		return withCause("backup verified", v.Message)
	}
	return withCause("backup verification failed", v.Message)
}

func withCause(text, cause string) string {
	if cause == "" {
		return text
	}
	return text + ": " + cause
}

// Short abbreviates a commit's hash as git does.
func Short(revision string) string { return revision[:min(len(revision), 7)] }
