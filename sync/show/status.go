package show

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Status is the fleet as a table. A single cluster is shown with its instances, archive, flags and Operations.
func Status(s client.Status) string {
	var p page
	const backupColumn = 5
	rows := [][]string{{"CLUSTER", "PHASE", "READY", "PRIMARY", "REVISION", "LAST BACKUP", "NOTES"}}
	for _, c := range s.Clusters {
		rows = append(rows, []string{
			c.String(), string(c.Phase), orDash(c.Serving), orDash(c.Primary), orDash(status.Short(c.Revision)),
			orDash(c.BackupIn(time.Local)), c.Notes(),
		})
	}
	if !slices.ContainsFunc(s.Clusters, func(c client.Cluster) bool { return c.Archive != nil }) {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], backupColumn, backupColumn+1)
		}
	}
	if len(s.Clusters) == 0 {
		p.line("there are no clusters")
	} else {
		p.table("", rows)
	}
	if len(s.Clusters) == 1 {
		p.details(s.Clusters[0])
	}
	if len(s.Problems) > 0 {
		p.line("")
	}
	for _, problem := range s.Problems {
		p.line("refused: %s", problem)
	}
	return p.String()
}

func (p *page) details(c client.Cluster) {
	section := func(rows [][]string) {
		if len(rows) > 1 {
			p.line("")
			p.table("", rows)
		}
	}
	rows := [][]string{{"INSTANCE", "ROLE", "NODE", "DISKS", "NOTES"}}
	for _, i := range c.Instances {
		notes := i.Problem
		if i.Progress > 0 {
			notes += fmt.Sprintf(" (%d%%)", i.Progress)
		}
		rows = append(rows, []string{i.Name, orDash(i.Role), orDash(i.Node), orDash(disks(i)), notes})
	}
	section(rows)

	section(archive(c.Report))

	rows = [][]string{{"PAUSED BY", "SINCE", "SCOPE", "REASON"}}
	for _, flag := range c.Flags {
		place := string(flag.Place)
		if flag.Fleet {
			place += ", whole fleet"
		}
		rows = append(rows, []string{place, minute(flag.Since), string(flag.Scope), flag.Reason})
	}
	section(rows)

	rows = [][]string{{"OPERATION", "RESULT", "NOTES"}}
	for _, result := range c.Operations {
		word := "failed"
		if result.Succeeded {
			word = "succeeded"
		}
		rows = append(rows, []string{result.Name, word, result.Message})
	}
	section(rows)
}

func archive(r status.Report) [][]string {
	a := r.Archive
	if a == nil {
		return nil
	}
	from, until, verified := "-", "-", "-"
	if !a.RestorableFrom.IsZero() {
		from, until = a.RestorableFrom.Local().Format(time.RFC3339), "now"
	}
	if !a.RestorableUntil.IsZero() {
		until = a.RestorableUntil.Local().Format(time.RFC3339)
	}
	if check := r.Verification; check != nil {
		if verified = minute(check.Time); !check.Succeeded {
			verified = "failed, " + verified
		}
	}
	return [][]string{{"LIFE", "RESTORABLE FROM", "UNTIL", "VERIFIED"}, {a.Life, from, until, verified}}
}

func minute(t time.Time) string { return t.Local().Format("2006-01-02 15:04 MST") }

func disks(i api.Instance) string {
	var used []string
	for _, name := range slices.Sorted(maps.Keys(i.Volumes)) {
		used = append(used, fmt.Sprintf("%s %d%%", name, i.Volumes[name].Used))
	}
	return strings.Join(used, ", ")
}
