package endurance

import (
	"io"
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		goroutines func(round int) float64
		rounds     int
		want       string
	}{
		"flat":               {func(int) float64 { return 30 }, samples, ""},
		"warming up":         {func(round int) float64 { return float64(min(10*round, 90)) }, samples, ""},
		"a spike at the end": {func(round int) float64 { return float64(30 + 500*(round/(samples-1))) }, samples, ""},
		"a leak":             {func(round int) float64 { return float64(30 + round) }, samples, "it grows: agent goroutines"},
		"seldom heard":       {func(int) float64 { return 30 }, samples / 2, "no agent gave go_goroutines"},
	} {
		g := newGauges(nil)
		g.rounds = samples
		for kind := range ports {
			metrics := map[string][]float64{}
			for _, q := range quantities {
				metrics[q.metric] = make([]float64, samples)
			}
			g.series[process{kind: kind}] = metrics
		}
		series := make([]float64, c.rounds)
		for round := range series {
			series[round] = c.goroutines(round)
		}
		g.series[process{kind: "agent"}]["go_goroutines"] = series
		if err := g.judge(io.Discard); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
