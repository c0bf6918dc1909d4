// Bench measures time without commits beside Patroni's, or with -calm looks for false alarms under load.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/test/bench"
	"github.com/pgkeel/pgkeel/test/rig"
)

var (
	systems  = flag.String("system", "", "measure only these: pgkeel, patroni")
	faults   = flag.String("fault", "", "measure only these: kill, switchover, delete, power, partition")
	loads    = flag.String("load", "", "measure only under these: idle, pgbench")
	runs     = flag.Int("runs", 3, "how often to measure each")
	markdown = flag.String("markdown", "dist/bench.md", "where to write the tables")
	svg      = flag.String("svg", "dist/bench.svg", "where to write the chart")
	calm     = flag.Duration("calm", 0, "instead, saturate the machine with pgbench for this long and fail on any failover")
	rebuild  = flag.Bool("rebuild", false, "instead, measure the rebuild of a 2 GB standby beside pg_basebackup")
	tps      = flag.Bool("throughput", false, "instead, measure pgbench beside bare PostgreSQL")
	pooled   = flag.Bool("pooler", false, "instead, count the errors and time the waits of clients of the pooler")
)

func main() { rig.Main(run) }

func run(ctx context.Context, o rig.Options) error {
	plan, err := readPlan()
	if err != nil {
		return err
	}
	if o.Bare = *calm == 0 && !slices.Contains(plan.Systems, bench.Pgkeel); !o.Bare {
		o.Majors = []int{bench.Major}
	}
	r, err := rig.Open(ctx, o)
	if err != nil {
		return err
	}
	if *calm > 0 {
		return errors.Join(bench.Calm(ctx, r, *calm, o.Progress), r.Close())
	}
	if *rebuild {
		return errors.Join(bench.Rebuild(ctx, r, plan.Runs, o.Progress), r.Close())
	}
	if *pooled {
		return errors.Join(bench.Pooled(ctx, r, plan.Faults, plan.Runs, o.Progress), r.Close())
	}
	if *tps {
		return errors.Join(bench.Throughput(ctx, r, plan.Runs, o.Progress), r.Close())
	}
	report, err := bench.Measure(ctx, r, plan, o.Progress)
	if err := errors.Join(err, r.Close()); err != nil {
		fmt.Print("\nIncomplete, and not saved:\n", report.Markdown())
		return err
	}
	fmt.Print("\n", report.Markdown())
	if lost := report.Lost(bench.Pgkeel); lost > 0 {
		err = fmt.Errorf("pgkeel lost %d acknowledged commits", lost)
	}
	return errors.Join(err, save(*markdown, report.Markdown()), save(*svg, report.SVG()))
}

func readPlan() (plan bench.Plan, err error) {
	if plan.Runs = *runs; plan.Runs < 1 {
		return plan, errors.New("-runs must be at least 1")
	}
	if plan.Systems, err = rig.Choose(*systems, []string{bench.Pgkeel, bench.Patroni}, strings.Clone); err != nil {
		return plan, err
	}
	if plan.Loads, err = rig.Choose(*loads, []bench.Load{bench.Idle, bench.Pgbench}, func(l bench.Load) string { return string(l) }); err != nil {
		return plan, err
	}
	plan.Faults, err = rig.Choose(*faults, bench.Faults, func(f bench.Fault) string { return f.Name })
	return plan, err
}

func save(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	fmt.Println("writing", path)
	return os.WriteFile(path, []byte(text), 0o644)
}
