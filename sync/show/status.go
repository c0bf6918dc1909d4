package show

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Status is the fleet as a table. A single cluster is shown with its instances, flags and Operations.
func Status(s client.Status) string {
	var p page
	rows := [][]string{{"CLUSTER", "PHASE", "READY", "PRIMARY", "REVISION", "NOTES"}}
	for _, c := range s.Clusters {
		rows = append(rows, []string{
			c.String(), string(c.Phase), orDash(c.Serving), orDash(c.Primary), orDash(status.Short(c.Revision)), c.Notes(),
		})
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

	rows = [][]string{{"PAUSED BY", "SINCE", "SCOPE", "REASON"}}
	for _, flag := range c.Flags {
		place := string(flag.Place)
		if flag.Fleet {
			place += ", whole fleet"
		}
		rows = append(rows, []string{place, flag.Since.Local().Format("2006-01-02 15:04 MST"), string(flag.Scope), flag.Reason})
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

func disks(i api.Instance) string {
	var used []string
	for _, name := range slices.Sorted(maps.Keys(i.Volumes)) {
		used = append(used, fmt.Sprintf("%s %d%%", name, i.Volumes[name].Used))
	}
	return strings.Join(used, ", ")
}
