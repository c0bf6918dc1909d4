package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

// Load is what else a database does while it is measured.
type Load string

// The loads.
const (
	Idle    Load = "idle"
	Pgbench Load = "pgbench"
)

// aftermath is how long the client goes on after the first commit on the new primary, to catch a second stall.
const aftermath = 500 * time.Millisecond

// Plan is what to measure.
type Plan struct {
	Systems []string
	Faults  []Fault
	Loads   []Load
	Runs    int
}

// Sample is one fault, once.
type Sample struct {
	System, Fault string
	Load          Load
	// Gap is the longest time between two acknowledged commits.
	Gap time.Duration
	// Lost is how many acknowledged commits the new primary lacks.
	Lost int
	// Steps is the system's own account of the failover.
	Steps string
}

// contender is a system that is up and ready to be measured.
type contender struct {
	system
	name     string
	entrance door
	ledger   *ledger.Ledger
	load     *pgbench
}

type bench struct {
	rig        *rig.Rig
	out        io.Writer
	contenders []*contender
}

// Measure runs a plan. After an error, the report holds what was measured until then.
func Measure(ctx context.Context, r *rig.Rig, plan Plan, out io.Writer) (*Report, error) {
	b, report := &bench{rig: r, out: out}, &Report{Plan: plan}
	// pgkeel goes first, before Patroni exists. Patroni rewrites its Endpoints every second, which keeps kube-proxy
	// at its limit of one sync a second, so that any other route would queue. An idle pgkeel disturbs nothing.
	for _, system := range []string{Pgkeel, Patroni} {
		if !slices.Contains(plan.Systems, system) {
			continue
		}
		c, err := b.setUp(ctx, system, report)
		if err != nil {
			return report, err
		}
		if err := b.measureAll(ctx, c, report); err != nil {
			return report, err
		}
	}
	return report, b.quiet(ctx)
}

func (b *bench) measureAll(ctx context.Context, c *contender, report *Report) error {
	for run := range report.Runs {
		for _, load := range report.Loads {
			for _, fault := range report.Faults {
				sample, err := b.measure(ctx, c, fault, load)
				if err != nil {
					return b.rig.Explain(ctx, fmt.Errorf("%s, %s, %s: %w", c.entrance.service, fault.Name, load, err))
				}
				report.Samples = append(report.Samples, sample)
				_, _ = fmt.Fprintf(b.out, "run %d  %-8s %-11s %-8s %6.3f s  %d lost  %s\n",
					run+1, load, fault.Name, c.name, sample.Gap.Seconds(), sample.Lost, oneLine(sample.Steps))
			}
		}
	}
	return nil
}

func (b *bench) setUp(ctx context.Context, system string, report *Report) (*contender, error) {
	c := &contender{name: system}
	if system == Pgkeel {
		_, _ = fmt.Fprintln(b.out, "creating pgkeel's cluster, and watching it idle")
		cluster, cost, err := create(ctx, b.rig, rig.Shape{Name: "bench", Instances: 3, Major: Major})
		if err != nil {
			return nil, err
		}
		c.system, report.Cost = pgkeel{b.rig, cluster}, &cost
	} else {
		_, _ = fmt.Fprintln(b.out, "creating Patroni's cluster")
		peer, err := deployPatroni(ctx, b.rig)
		if err != nil {
			return nil, err
		}
		c.system = peer
	}
	b.contenders = append(b.contenders, c)
	if err := b.quiet(ctx); err != nil {
		return nil, err
	}
	return c, c.prepare(ctx, b.rig, slices.Contains(report.Loads, Pgbench))
}

func (c *contender) prepare(ctx context.Context, r *rig.Rig, loaded bool) (err error) {
	if c.entrance, err = c.door(ctx); err != nil {
		return err
	}
	if c.ledger, err = ledger.Create(ctx, c.entrance.At(c.entrance.service, c.entrance.ip, r.Lab.Nodes()[0].Dial)); err != nil {
		return err
	}
	if loaded {
		c.load, err = preparePgbench(ctx, r, c.entrance)
	}
	return err
}

// quiet waits until nothing is left of the last fault, which may have struck both systems.
func (b *bench) quiet(ctx context.Context) error {
	for _, c := range b.contenders {
		if _, err := b.awaitHealthy(ctx, c); err != nil {
			return err
		}
		if c.name == Pgkeel {
			if err := b.rig.AwaitControllers(ctx); err != nil {
				return err
			}
		}
	}
	return b.rig.AwaitRouting(ctx)
}

func (b *bench) awaitHealthy(ctx context.Context, c *contender) (pods []rig.Pod, err error) {
	err = b.rig.Await(ctx, c.name+" to be healthy", rig.Long, func(ctx context.Context) (err error) {
		pods, err = c.healthy(ctx)
		return err
	})
	return pods, err
}

func (b *bench) measure(ctx context.Context, c *contender, fault Fault, load Load) (Sample, error) {
	sample := Sample{System: c.name, Fault: fault.Name, Load: load}
	if err := errors.Join(b.quiet(ctx), c.rest(ctx)); err != nil {
		return sample, err
	}
	pods, err := b.awaitHealthy(ctx, c)
	if err != nil {
		return sample, err
	}
	earlier := len(c.ledger.Acknowledged())
	struck, gap, err := b.strike(ctx, c, fault, load, pods)
	if err != nil {
		return sample, err
	}
	if pods, err = b.awaitHealthy(ctx, c); err != nil {
		return sample, err
	}
	lost, err := c.ledger.Missing(ctx, c.entrance.At(pods[0].Name, pods[0].IP, b.rig.Lab.Dial), c.ledger.Acknowledged()[earlier:])
	if err != nil {
		return sample, err
	}
	sample.Gap, sample.Lost = gap, len(lost)
	sample.Steps, err = c.steps(ctx, struck)
	return sample, err
}

// strike starts the clients, injects the fault, and lifts it once a new primary commits.
func (b *bench) strike(ctx context.Context, c *contender, fault Fault, load Load, pods []rig.Pod) (struck time.Time, gap time.Duration, err error) {
	if fault.lift != nil {
		defer func() {
			if !struck.IsZero() {
				err = errors.Join(err, fault.lift(context.WithoutCancel(ctx), b.rig, c, pods))
			}
		}()
	}
	node := b.rig.Elsewhere(pods)
	writer := c.ledger.Write(ctx, c.entrance.At(c.entrance.service, c.entrance.ip, node.Dial), ledger.Measuring)
	defer writer.Stop()
	// A client beside the primary still reaches it in a partition: its commits are the ones that could be lost.
	beside := c.entrance.At(pods[0].Name, pods[0].IP, b.rig.Lab.Node(pods[0].Node).Dial)
	defer c.ledger.Write(ctx, beside, ledger.Pace{Pause: 50 * time.Millisecond, Retry: time.Second, Linger: true}).Stop()
	if load == Pgbench {
		defer c.load.start(ctx, node, 4)()
	}
	if err := b.warmUp(ctx, c, writer, load); err != nil {
		return struck, 0, err
	}
	struck = time.Now()
	if err := fault.inject(ctx, b.rig, c, pods); err != nil {
		return struck, 0, err
	}
	err = b.awaitRecovery(ctx, c, writer, pods[0])
	return struck, writer.LongestGap(struck), err
}

func (b *bench) warmUp(ctx context.Context, c *contender, writer *ledger.Writer, load Load) error {
	quiet := time.Now().Add(rig.ProxyQuiet)
	return b.rig.Await(ctx, "the clients to get going", rig.Short, func(context.Context) error {
		if load == Pgbench {
			if _, err := c.load.rate(); err != nil {
				return err
			}
		}
		return writer.CommittedSince(quiet)
	})
}

func (b *bench) awaitRecovery(ctx context.Context, c *contender, writer *ledger.Writer, old rig.Pod) error {
	if err := b.rig.Await(ctx, c.entrance.service+" to lead to a new primary", rig.Long, func(ctx context.Context) error {
		leads, err := b.rig.Endpoints(ctx, c.entrance.namespace, c.entrance.service)
		if err == nil && (len(leads) != 1 || leads[0] == old.Name) {
			err = fmt.Errorf("it leads to %v", leads)
		}
		return err
	}); err != nil {
		return err
	}
	for _, wait := range []time.Duration{0, aftermath} {
		since := time.Now().Add(wait)
		if err := b.rig.Await(ctx, "commits on the new primary", rig.Short, func(context.Context) error { return writer.CommittedSince(since) }); err != nil {
			return err
		}
	}
	return nil
}
