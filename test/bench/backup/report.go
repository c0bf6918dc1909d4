//go:build linux

package backup

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Task is one row of the report.
type Task struct {
	Name string
	// Target is how many times as fast as pgBackRest pgkeel is meant to be.
	Target float64
}

// Sample is one measurement.
type Sample struct {
	Task      Task
	Contender string
	Took, CPU time.Duration
}

// Report is what was measured.
type Report struct{ Samples []Sample }

type figure func(Sample) time.Duration

// median is zero where there is no sample.
func (r Report) median(task Task, contender string, of figure) float64 {
	var all []float64
	for _, s := range r.Samples {
		if s.Task == task && s.Contender == contender {
			all = append(all, of(s).Seconds())
		}
	}
	if slices.Sort(all); len(all) == 0 {
		return 0
	}
	return (all[(len(all)-1)/2] + all[len(all)/2]) / 2
}

// Markdown is two tables of medians, with how many times as much each peer took.
func (r Report) Markdown() string {
	return r.table("Time", func(s Sample) time.Duration { return s.Took }) + "\n" +
		r.table("CPU time, with PostgreSQL's and the store's", func(s Sample) time.Duration { return s.CPU })
}

func (r Report) table(title string, of figure) string {
	var table strings.Builder
	table.WriteString("| " + title + " |")
	for _, c := range contenders {
		table.WriteString(" " + c.name + " |")
	}
	table.WriteString(" Target |\n" + strings.Repeat("|---", len(contenders)+2) + "|\n")
	var shown []Task
	for _, s := range r.Samples {
		if slices.Contains(shown, s.Task) {
			continue
		}
		shown = append(shown, s.Task)
		own := r.median(s.Task, contenders[0].name, of)
		fmt.Fprintf(&table, "| %s | %.2f s |", s.Task.Name, own)
		for _, peer := range contenders[1:] {
			if took := r.median(s.Task, peer.name, of); took > 0 {
				fmt.Fprintf(&table, " %.2f s, %.1fx |", took, took/own)
			} else {
				table.WriteString(" - |")
			}
		}
		fmt.Fprintf(&table, " %gx |\n", s.Task.Target)
	}
	return table.String()
}
