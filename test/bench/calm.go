package bench

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

// strained is a cluster under all the load that pgbench can give it.
type strained struct {
	*rig.Cluster
	term uint32
	load *pgbench
}

// Calm saturates the machine with pgbench on two clusters, one with a CPU limit. Any new term is a false alarm.
func Calm(ctx context.Context, r *rig.Rig, length time.Duration, out io.Writer) error {
	var clusters []*strained
	for _, shape := range []rig.Shape{
		{Name: "calm-free", Instances: 3, Major: Major},
		{Name: "calm-limited", Instances: 3, Major: Major, CPULimit: "200m"},
	} {
		_, _ = fmt.Fprintln(out, "creating", shape.Name)
		c, err := prepareStrain(ctx, r, shape)
		if err != nil {
			return err
		}
		clusters = append(clusters, c)
	}
	for _, c := range clusters {
		defer c.load.start(ctx, r.Lab.Nodes()[0], 8)()
	}
	for begun := time.Now(); time.Since(begun) < length; {
		if err := rig.Sleep(ctx, min(length, 15*time.Second)); err != nil {
			return err
		}
		line := time.Since(begun).Round(time.Second).String()
		for _, c := range clusters {
			rate, err := c.check(ctx)
			if err != nil {
				return r.Explain(ctx, fmt.Errorf("%s: %w", c.Name, err))
			}
			line += fmt.Sprintf("\t%s: term %d, %.0f tps", c.Name, c.term, rate)
		}
		_, _ = fmt.Fprintln(out, line)
	}
	_, err := fmt.Fprintf(out, "no failover in %s of load\n", length)
	return err
}

func prepareStrain(ctx context.Context, r *rig.Rig, shape rig.Shape) (*strained, error) {
	cluster, err := r.Declare(ctx, shape)
	if err != nil {
		return nil, err
	}
	view, err := cluster.AwaitHealthy(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.AwaitRouting(ctx); err != nil {
		return nil, err
	}
	entrance, err := pgkeel{r, cluster}.door(ctx)
	if err != nil {
		return nil, err
	}
	load, err := preparePgbench(ctx, r, entrance)
	return &strained{cluster, view.Health.Term, load}, err
}

// check may be called seldom, because a term never goes back.
func (s *strained) check(ctx context.Context) (rate float64, err error) {
	health, err := s.Health(ctx)
	if err != nil {
		return 0, err
	}
	if health.Term != s.term {
		return 0, fmt.Errorf("false alarm: it went from term %d to %d", s.term, health.Term)
	}
	return s.load.rate()
}
