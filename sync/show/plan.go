package show

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/render/plan"
	"github.com/pgkeel/pgkeel/sync/status"
)

// maxComment keeps a plan, with its last lines, within the 65,536 characters of a comment on GitHub.
const maxComment = 60_000

// group is the clusters to which the same will happen, as after a change to their base.
type group struct {
	clusters []string
	steps    []plan.Step
}

func groups(p plan.Plan) []*group {
	var all []*group
	if len(p.Fleet) > 0 {
		all = append(all, &group{[]string{"the fleet"}, p.Fleet})
	}
	bySteps := map[string]*group{}
	for _, c := range p.Clusters {
		key := fmt.Sprintf("%q", c.Steps)
		if bySteps[key] == nil {
			bySteps[key] = &group{steps: c.Steps}
			all = append(all, bySteps[key])
		}
		bySteps[key].clusters = append(bySteps[key].clusters, c.String())
	}
	return all
}

func (g group) title() string {
	if len(g.clusters) <= most {
		return strings.Join(g.clusters, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(g.clusters[:most], ", "), len(g.clusters)-most)
}

// summary counts the clusters for each kind of step.
func summary(p plan.Plan) string {
	var tally []string
	for _, kind := range plan.Kinds {
		n := 0
		for _, c := range p.Clusters {
			if slices.ContainsFunc(c.Steps, func(s plan.Step) bool { return s.Kind == kind }) {
				n++
			}
		}
		if n > 0 {
			tally = append(tally, fmt.Sprintf("%s: %d", kind, n))
		}
	}
	switch {
	case len(p.Clusters)+len(p.Fleet) == 0:
		return "No changes; " + count(p.Unchanged, "cluster") + " unchanged."
	case len(p.Clusters) == 0:
		return "No spec changes; " + count(p.Unchanged, "cluster") + " declared."
	case len(p.Clusters) == 1:
		return fmt.Sprintf("1 cluster affected, %d unchanged.", p.Unchanged)
	}
	return fmt.Sprintf("%s affected (%s), %d unchanged.", count(len(p.Clusters), "cluster"), strings.Join(tally, ", "), p.Unchanged)
}

func span(p plan.Plan) string {
	return fmt.Sprintf("from %s to %s", status.Short(p.From), cmp.Or(status.Short(p.To), "the work tree"))
}

// Plan is the forecast for a terminal.
func Plan(forecast plan.Plan) string {
	var p page
	p.line("Plan %s\n", span(forecast))
	for _, g := range groups(forecast) {
		p.line("%s", g.title())
		rows := make([][]string, len(g.steps))
		for i, step := range g.steps {
			rows[i] = []string{string(step.Kind), step.Detail}
		}
		p.table("  ", rows)
		p.line("")
	}
	p.line("%s", summary(forecast))
	return p.String()
}

// Comment is the forecast in Markdown, for a pull request.
func Comment(forecast plan.Plan) string {
	var p page
	p.line("### pgkeel plan %s\n\n%s", span(forecast), summary(forecast))
	all := groups(forecast)
	if len(all) > 0 {
		p.line("\n| Cluster | What happens | Detail |\n|---|---|---|")
	}
	for _, g := range all {
		title := code(g.title())
		for _, step := range g.steps {
			kind := string(step.Kind)
			if slices.Index(plan.Kinds, step.Kind) <= slices.Index(plan.Kinds, plan.Restart) {
				kind = "**" + kind + "**"
			}
			row := fmt.Sprintf("| %s | %s | %s |\n", title, kind, code(step.Detail))
			if p.Len()+len(row) > maxComment {
				p.line("\nThe rest does not fit in a comment. `pgkeel plan` shows it.")
				return p.String()
			}
			p.WriteString(row)
			title = ""
		}
	}
	return p.String()
}

// code sets text as code, which is the one form in which a host makes no link or mention of it.
func code(text string) string {
	fence, pad := "`", ""
	for strings.Contains(text, fence) {
		fence, pad = fence+"`", " "
	}
	return fence + pad + strings.ReplaceAll(status.OneLine(text), "|", `\|`) + pad + fence
}
