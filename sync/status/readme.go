package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

const heading = "# pgkeel status"

// readme is the fleet as a table, with trouble first.
func readme(reports map[names.Cluster]Report, problems []string) []byte {
	page := []byte(heading + "\n\npgkeel writes this branch. Its log is the timeline of the fleet.\n")
	ids := slices.SortedFunc(maps.Keys(reports), func(a, b names.Cluster) int {
		return cmp.Or(urgency(reports[b])-urgency(reports[a]), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	page = append(page, longPauses(ids, reports)...)
	if len(problems) > 0 {
		page = append(page, "\n## Refused\n\n"...)
		for _, problem := range problems {
			page = fmt.Appendf(page, "- %s\n", markdown(problem))
		}
	}
	page = append(page, "\n## Clusters\n\n| Cluster | Phase | Ready | Primary | Revision | Last backup | Notes |\n|---|---|---|---|---|---|---|\n"...)
	for _, id := range ids {
		r := reports[id]
		page = fmt.Appendf(page, "| [%s](%s) | %s | %s | %s | %s | %s | %s |\n", id, File(id), markdown(string(r.Phase)),
			markdown(r.Serving), markdown(r.Primary), markdown(Short(r.Revision)), r.BackupIn(time.UTC), markdown(r.Notes()))
	}
	return page
}

// BackupIn is the last backup as a table's cell. It is empty for a cluster that has no archive.
func (r Report) BackupIn(zone *time.Location) string {
	switch {
	case r.Archive == nil:
		return ""
	case r.LastBackup().IsZero():
		return "none yet"
	}
	return r.LastBackup().In(zone).Format("2006-01-02 15:04 MST")
}

func longPauses(ids []names.Cluster, reports map[names.Cluster]Report) []byte {
	var list []byte
	for _, id := range ids {
		r := reports[id]
		if r.LongPaused.IsZero() || r.Paused == nil {
			continue
		}
		cost := "no change applies"
		if r.Paused.Scope == api.ScopeAll {
			cost = "nothing heals"
		}
		list = fmt.Appendf(list, "- **%s: %s** since %s: %s\n", id, cost, r.LongPaused.Format(time.RFC3339), markdown(describePause(*r.Paused)))
	}
	if list == nil {
		return nil
	}
	return append([]byte("\n## Paused for long\n\n"), list...)
}

func urgency(r Report) int {
	switch {
	case r.Phase == api.Unavailable, r.Phase == api.Held, r.Phase == api.Unknown:
		return 3
	case r.Phase == api.Degraded, r.Paused != nil, r.Unprotected():
		return 2
	case r.Refused != "", r.Failing != "", r.Orphaned, len(r.Warnings) > 0, r.Phase == api.Destroying:
		return 1
	case r.Phase == api.Destroyed:
		return -1
	}
	return 0
}

// Notes is all that the phase does not say, in one line.
func (r Report) Notes() string {
	var notes []string
	if r.Paused != nil {
		notes = append(notes, describePause(*r.Paused))
	}
	if r.Orphaned {
		notes = append(notes, "orphaned"+spared(r))
	}
	if r.Message != "" {
		notes = append(notes, r.Message)
	}
	if r.Refused != "" {
		notes = append(notes, "refused: "+r.Refused)
	}
	if r.Failing != "" {
		notes = append(notes, "cannot apply: "+r.Failing)
	}
	if r.Verification != nil && !r.Verification.Succeeded {
		notes = append(notes, describeVerification(*r.Verification))
	}
	if r.Waiting != "" {
		notes = append(notes, "waiting: "+r.Waiting)
	}
	for _, warning := range r.Warnings {
		notes = append(notes, "warning: "+warning)
	}
	return strings.Join(notes, "; ")
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|&~#$!]")

func markdown(text string) string { return markup.ReplaceAllString(OneLine(text), `\$0`) }
