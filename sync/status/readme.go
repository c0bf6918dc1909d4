package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

const heading = "# pgkeel status"

// readme is the fleet as a table, with trouble first.
func readme(reports map[names.Cluster]Report, problems []string) []byte {
	page := []byte(heading + "\n\npgkeel writes this branch. Its log is the timeline of the fleet.\n")
	if len(problems) > 0 {
		page = append(page, "\n## Refused\n\n"...)
		for _, problem := range problems {
			page = fmt.Appendf(page, "- %s\n", markdown(problem))
		}
	}
	page = append(page, "\n## Clusters\n\n| Cluster | Phase | Ready | Primary | Revision | Notes |\n|---|---|---|---|---|---|\n"...)
	for _, id := range slices.SortedFunc(maps.Keys(reports), func(a, b names.Cluster) int {
		return cmp.Or(urgency(reports[b])-urgency(reports[a]), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		r := reports[id]
		page = fmt.Appendf(page, "| [%s](%s) | %s | %s | %s | %s | %s |\n", id, File(id),
			markdown(string(r.Phase)), markdown(r.Serving), markdown(r.Primary), markdown(Short(r.Revision)), markdown(r.Notes()))
	}
	return page
}

func urgency(r Report) int {
	switch {
	case r.Phase == api.Unavailable, r.Phase == api.Held:
		return 3
	case r.Phase == api.Degraded, r.Paused != nil:
		return 2
	case r.Refused != "", r.Failing != "", r.Orphaned:
		return 1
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
		notes = append(notes, "orphaned")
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
	return strings.Join(notes, "; ")
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|&~#$!]")

func markdown(text string) string { return markup.ReplaceAllString(OneLine(text), `\$0`) }
