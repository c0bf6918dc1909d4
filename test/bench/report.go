package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Targets for Cost.
const (
	birthTarget    = 15 * time.Second
	residentTarget = 20e6
	cpuTarget      = 0.01
)

// Report is what a plan measured.
type Report struct {
	Plan
	Samples []Sample
	// Cost is nil if pgkeel was not measured.
	Cost *Cost
}

// series is the samples of one system, fault and load, the shortest gap first.
type series []Sample

func (r *Report) series(system string, fault Fault, load Load) series {
	s := slices.DeleteFunc(slices.Clone(r.Samples), func(s Sample) bool {
		return s.System != system || s.Fault != fault.Name || s.Load != load
	})
	slices.SortFunc(s, func(a, b Sample) int { return cmp.Compare(a.Gap, b.Gap) })
	return s
}

func (s series) median() time.Duration { return (s[(len(s)-1)/2].Gap + s[len(s)/2].Gap) / 2 }

func (s series) worst() time.Duration { return s[len(s)-1].Gap }

func (s series) lost() (commits int) {
	for _, sample := range s {
		commits += sample.Lost
	}
	return commits
}

// cells are a series' median, worst and lost commits.
func (s series) cells() string {
	if len(s) == 0 {
		return "- | - | -"
	}
	return fmt.Sprintf("%s | %s | %d", seconds(s.median()), seconds(s.worst()), s.lost())
}

// Lost is how many acknowledged commits a system lost in all.
func (r *Report) Lost(system string) int {
	return series(slices.DeleteFunc(slices.Clone(r.Samples), func(s Sample) bool { return s.System != system })).lost()
}

// Markdown is the report as tables.
func (r *Report) Markdown() string {
	var gaps, steps strings.Builder
	for _, load := range r.Loads {
		for _, fault := range r.Faults {
			ours, theirs := r.series(Pgkeel, fault, load), r.series(Patroni, fault, load)
			fmt.Fprintf(&gaps, "| %s | %s | %s | %s | %s |\n", fault.Title, load, ours.cells(), theirs.cells(), judge(fault, ours, theirs))
			if len(ours) > 0 {
				fmt.Fprintf(&steps, "| %s | %s | %s |\n", fault.Title, load, strings.ReplaceAll(oneLine(ours[len(ours)/2].Steps), "|", `\|`))
			}
		}
	}
	text := fmt.Sprintf("Time without commits. Runs of each: %d.\n\n", r.Runs) +
		"| Fault | Load | pgkeel, median | worst | lost | Patroni, median | worst | lost | Ratio | Target time | Target ratio |\n" +
		"|---|---|--:|--:|--:|--:|--:|--:|--:|---|---|\n" + gaps.String()
	if steps.Len() > 0 {
		text += "\n| Fault | Load | pgkeel's steps in the middle run |\n|---|---|---|\n" + steps.String()
	}
	if r.Cost != nil {
		text += "\n" + r.Cost.markdown()
	}
	return text
}

// judge gives the cells for the ratio and the two targets.
func judge(fault Fault, ours, theirs series) string {
	if len(ours) == 0 {
		return "- | - | -"
	}
	within := fmt.Sprintf("%g s: %s", fault.Within.Seconds(), verdict(ours.median() <= fault.Within))
	if len(theirs) == 0 {
		return "- | " + within + " | -"
	}
	ratio := theirs.median().Seconds() / ours.median().Seconds()
	return fmt.Sprintf("%.1fx | %s | %gx: %s", ratio, within, fault.Faster, verdict(ratio >= fault.Faster))
}

func (c *Cost) markdown() string {
	text := "| | pgkeel | Target |\n|---|--:|---|\n"
	if c.Birth > 0 {
		text += fmt.Sprintf("| Spec applied to three ready instances | %s | %g s: %s |\n", seconds(c.Birth), birthTarget.Seconds(), verdict(c.Birth <= birthTarget))
	}
	return text +
		fmt.Sprintf("| Idle agent, resident memory | %.1f MB | %g MB: %s |\n", float64(c.Resident)/1e6, residentTarget/1e6, verdict(c.Resident <= residentTarget)) +
		fmt.Sprintf("| Idle agent, share of a core | %.1f%% | under %g%%: %s |\n", c.CPU*100, cpuTarget*100, verdict(c.CPU < cpuTarget))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

func seconds(d time.Duration) string {
	if d >= 10*time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func oneLine(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ")), " ")
}
