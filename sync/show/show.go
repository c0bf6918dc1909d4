// Package show owns the words in which the command line answers people. Whatever comes from a repository is made
// harmless to a terminal, or to Markdown, on its way out.
package show

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/status"
)

// most is how many clusters are listed where the rest would say the same.
const most = 10

// page is text under construction.
type page struct{ strings.Builder }

// line adds one, with each argument that is text kept to that line.
func (p *page) line(format string, args ...any) {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = status.OneLine(text)
		} else if text, ok := arg.(fmt.Stringer); ok {
			args[i] = status.OneLine(text.String())
		}
	}
	fmt.Fprintf(p, format+"\n", args...)
}

// table adds rows in columns.
func (p *page) table(indent string, rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = status.OneLine(cell)
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	columns.Flush()
	for line := range strings.Lines(text.String()) {
		p.WriteString(indent + strings.TrimRight(line, " \n") + "\n")
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Scaffolded says what init wrote, and what is left to do.
func Scaffolded(s client.Scaffolded, dir string) string {
	var p page
	for _, file := range s.Files {
		p.line("wrote %s", file)
	}
	if s.Refreshed {
		p.line("\n%s exists, so nothing else was touched.", scaffold.ValuesFile)
		return p.String()
	}
	steps := []string{"In " + scaffold.ValuesFile + ", set git.secretName if the repository needs credentials."}
	if s.URL == "" {
		steps = []string{"Add the remote (git remote add origin URL). In " + scaffold.ValuesFile + ", set git.url and git.secretName."}
	}
	steps = append(steps, "Commit and push.",
		"helm install pgkeel CHART --namespace pgkeel-system --create-namespace --values "+scaffold.ValuesFile, "pgkeel wait")
	if dir == "." {
		p.line("\nNext:")
	} else {
		p.line("\nNext, in %s:", dir)
	}
	for i, step := range steps {
		p.line("  %d. %s", i+1, step)
	}
	return p.String()
}

// Valid lists the good clusters, each with the next times of its schedules.
func Valid(r lint.Result) string {
	var p page
	for _, cluster := range r.Clusters {
		p.line("%s: valid", cluster.Cluster)
		for _, w := range cluster.Windows {
			p.line("  maintenance %s opens for %s: %s", w.Name, duration(w.Length.Duration), moments(w.Next))
		}
		if len(cluster.Backups) > 0 {
			p.line("  backups: %s", moments(cluster.Backups))
		}
		if len(cluster.Verifications) > 0 {
			p.line("  checks of a backup: %s", moments(cluster.Verifications))
		}
	}
	return p.String()
}

func moments(times []time.Time) string {
	texts := make([]string, len(times))
	for i, t := range times {
		texts[i] = t.Format("Mon 2006-01-02 15:04 MST")
	}
	return strings.Join(texts, ", ")
}

// duration leaves out the zeros of 2h0m0s.
func duration(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

// Findings lists the warnings, then the problems.
func Findings(r lint.Result) string {
	var p page
	for _, warning := range r.Warnings {
		p.line("warning: %s", finding(warning))
	}
	for _, problem := range r.Problems {
		p.line("%s", finding(problem))
	}
	if r.Valid && len(r.Clusters) == 0 {
		p.line("warning: no cluster is declared there")
	}
	return p.String()
}

func finding(f lint.Finding) string {
	text := f.Message
	if f.File != "" {
		text = f.File + ": " + text
	}
	if f.Cluster != (names.Cluster{}) {
		text += " (" + f.Cluster.String() + ")"
	}
	return text
}

// Entry is a line of the timeline, in the reader's time zone.
func Entry(e client.Entry) string {
	var p page
	p.line("%s  %s", e.Time.Local().Format("2006-01-02 15:04:05 MST"), e.Subject)
	for line := range strings.Lines(e.Detail) {
		p.line("    %s", line)
	}
	return p.String()
}

// Commit says what a command has committed.
func Commit(c client.Commit) string {
	var p page
	if c.Branch == "" {
		p.line("committed %s, not pushed: %s", status.Short(c.Hash), strings.Join(c.Files, ", "))
	} else {
		p.line("pushed %s to %s: %s", status.Short(c.Hash), c.Branch, strings.Join(c.Files, ", "))
	}
	return p.String()
}

// Receipt is what is left to say after a command's commits.
func Receipt(r client.Receipt) string {
	if len(r.Commits) == 0 {
		return "nothing to commit: Git says so already\n" + outcome(r.Outcome)
	}
	return outcome(r.Outcome)
}

// Arrival says how a commit has fared.
func Arrival(a client.Arrival) string {
	return outcome(a.Outcome) + status.Short(a.Revision) + map[client.State]string{
		client.Live:      " is live\n",
		client.Overtaken: " is live, but for what a later commit has replaced\n",
		client.Pending:   " is not live yet\n",
		client.Failed:    " has failed\n",
	}[a.State]
}

// outcome lists everything, but for a great many clusters that are fine.
func outcome(o client.Outcome) string {
	var p page
	plain := 0
	for _, v := range o.Verdicts {
		if v.State == client.Live {
			if plain++; plain > most {
				continue
			}
		}
		p.line("%s", verdict(v))
	}
	if plain > most {
		p.line("and %d more, as asked", plain-most)
	}
	return p.String()
}

// Progress says in one line what is still awaited.
func Progress(pending []client.Verdict) string {
	var p page
	if len(pending) > 1 {
		p.line("waiting: %s (and %d more)", verdict(pending[0]), len(pending)-1)
	} else {
		p.line("waiting: %s", verdict(pending[0]))
	}
	return p.String()
}

func verdict(v client.Verdict) string {
	if v.Cluster == (names.Cluster{}) {
		return v.Detail
	}
	return v.Cluster.String() + ": " + v.Detail
}

func orDash(text string) string { return cmp.Or(text, "-") }
