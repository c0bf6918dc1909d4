package endurance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/rig"
)

// samples is how often in a run each process is looked at.
const samples = 40

// quantity is something that must stay flat. It may rise by a fifth and by its slack, which is the noise of a small process.
type quantity struct {
	name, metric string
	unit, slack  float64
}

var quantities = []quantity{
	{"memory in MB", "process_resident_memory_bytes", 1 << 20, 4},
	{"goroutines", "go_goroutines", 1, 5},
	{"file descriptors", "process_open_fds", 1, 5},
}

// ports are where each kind of process serves its metrics.
var ports = map[string]int{"sync": 9188, "heal": 9189, "agent": names.MetricsPort}

// process is one life of one container.
type process struct {
	kind, pod, uid string
	restarts       int
}

// gauges are the samples of every process, by metric.
type gauges struct {
	rig    *rig.Rig
	series map[process]map[string][]float64
	rounds int
}

func newGauges(r *rig.Rig) *gauges {
	return &gauges{rig: r, series: map[process]map[string][]float64{}}
}

func (g *gauges) watch(ctx context.Context, interval time.Duration) error {
	for ; ; g.rounds++ {
		controllers, unlisted := g.rig.Controllers(ctx)
		agents, err := g.rig.Pods(ctx, rig.Namespace, names.LabelCluster, names.Container)
		for kind, pods := range map[string][]rig.Pod{"sync": controllers, "heal": controllers, "agent": agents} {
			for _, pod := range pods {
				g.sample(ctx, kind, pod)
			}
		}
		if rig.Sleep(ctx, interval) != nil {
			return nil
		}
		if err := errors.Join(unlisted, err); err != nil {
			return err
		}
	}
}

// sample passes over a pod that does not answer, which may be in the middle of a fault. Judge finds those that never do.
func (g *gauges) sample(ctx context.Context, kind string, pod rig.Pod) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	text, err := g.rig.Scrape(ctx, pod, ports[kind])
	if err != nil {
		return
	}
	p := process{kind, pod.Name, pod.UID, pod.Restarts}
	if g.series[p] == nil {
		g.series[p] = map[string][]float64{}
	}
	for line := range strings.Lines(text) {
		metric := line[:max(strings.IndexAny(line, "{ "), 0)]
		if slices.ContainsFunc(quantities, func(q quantity) bool { return q.metric == metric }) {
			if value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64); err == nil {
				g.series[p][metric] = append(g.series[p][metric], value)
			}
		}
	}
}

// trend is the median of a series' second quarter, by when it has warmed up, and that of its last.
type trend struct {
	pod         string
	early, late float64
}

func trendOf(pod string, series []float64, unit float64) trend {
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] / unit }
	quarter := len(series) / 4
	return trend{pod, median(series[quarter : 2*quarter]), median(series[len(series)-quarter:])}
}

// judge prints, for each kind of process and each quantity, the one that rose most. Only processes that lived through
// most of the run count.
func (g *gauges) judge(out io.Writer) (err error) {
	for _, kind := range slices.Sorted(maps.Keys(ports)) {
		for _, q := range quantities {
			var trends []trend
			for p, metrics := range g.series {
				if series := metrics[q.metric]; p.kind == kind && len(series) >= max(g.rounds*3/4, 4) {
					trends = append(trends, trendOf(p.pod, series, q.unit))
				}
			}
			if len(trends) == 0 {
				err = errors.Join(err, fmt.Errorf("no %s gave %s throughout the run", kind, q.metric))
				continue
			}
			excess := func(t trend) float64 { return t.late - t.early*1.2 - q.slack }
			worst := slices.MaxFunc(trends, func(a, b trend) int { return cmp.Compare(excess(a), excess(b)) })
			line := fmt.Sprintf("%-5s %-16s %4.0f -> %4.0f  in %s, the worst of %d", kind, q.name, worst.early, worst.late, worst.pod, len(trends))
			_, _ = fmt.Fprintln(out, line)
			if excess(worst) > 0 {
				err = errors.Join(err, errors.New("it grows: "+line))
			}
		}
	}
	return err
}
