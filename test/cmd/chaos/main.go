// Chaos runs the catalogue of faults on several clusters while clients write, and looks for every acknowledged row.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/test/fault"
	"github.com/pgkeel/pgkeel/test/rig"
)

var (
	clusters = flag.String("clusters", "1:14,2:15+,3:18+,5:16+,3:17+", "the clusters, each as instances:version, with a + for backups")
	count    = flag.Int("faults", 200, "how many faults to draw at random")
	seed     = flag.Uint64("seed", 0, "the seed of the draw and of each fault's choices (default: a new one)")
	all      = flag.Bool("all", false, "instead, run each fault in order on each cluster that it fits")
	only     = flag.String("only", "", "as -all, with just the faults of these names")
	list     = flag.Bool("list", false, "print the plan and run nothing")
	failFast = flag.Bool("failfast", false, "stop at any failure, not only when a cluster is stuck")
)

func main() { rig.Main(run) }

func run(ctx context.Context, o rig.Options) error {
	shapes, err := readShapes()
	if err != nil {
		return err
	}
	plan, err := readPlan(shapes)
	if err != nil {
		return err
	}
	if *list {
		for _, trial := range plan {
			fmt.Printf("%-26s %-8s %s\n", trial.Fault.Name, shapes[trial.Subject].Name, trial.Fault.Expect)
		}
		return nil
	}
	o.Majors = []int{fault.DonorMajor}
	for _, shape := range shapes {
		if !slices.Contains(o.Majors, shape.Major) {
			o.Majors = append(o.Majors, shape.Major)
		}
	}
	r, err := rig.Open(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(perform(ctx, r, shapes, plan), r.Close())
}

func readShapes() (shapes []rig.Shape, err error) {
	for item := range strings.SplitSeq(*clusters, ",") {
		var s rig.Shape
		item, s.Backups = strings.CutSuffix(item, "+")
		if _, err := fmt.Sscanf(item+"\n", "%d:%d\n", &s.Instances, &s.Major); err != nil || s.Instances < 1 {
			return nil, fmt.Errorf("-clusters: %q is not instances:version, such as 3:18", item)
		}
		if s.Name = fmt.Sprintf("pg%dx%d", s.Major, s.Instances); slices.ContainsFunc(shapes, func(other rig.Shape) bool { return other.Name == s.Name }) {
			return nil, fmt.Errorf("-clusters: %s is there twice", item)
		}
		shapes = append(shapes, s)
	}
	return shapes, nil
}

func readPlan(shapes []rig.Shape) ([]fault.Trial, error) {
	faults, err := fault.Choose(*only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1e6)
	}
	plan := fault.AtRandom(faults, shapes, *seed, max(*count, 0))
	if *all || *only != "" {
		plan = fault.InOrder(faults, shapes, *seed)
	}
	if len(plan) == 0 {
		return nil, errors.New("that leaves no fault to run on these clusters")
	}
	return plan, nil
}

func perform(ctx context.Context, r *rig.Rig, shapes []rig.Shape, plan []fault.Trial) error {
	fmt.Printf("%d faults with -seed %d; creating %s\n", len(plan), *seed, *clusters)
	stage, err := fault.Prepare(ctx, r, shapes...)
	if err != nil {
		return err
	}
	var (
		begun  = time.Now()
		done   int
		failed []fault.Result
	)
	stage.Run(ctx, plan, func(result fault.Result) bool {
		done++
		fmt.Printf("%s %3d/%d  %s\n", time.Now().Format(time.TimeOnly), done, len(plan), result)
		if result.Err != nil {
			failed = append(failed, result)
		}
		return result.Err == nil || !result.Stuck && !*failFast
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	fmt.Printf("\n%d of %d faults in %s with -seed %d: %d failed\n", done, len(plan), time.Since(begun).Round(time.Second), *seed, len(failed))
	for _, result := range failed {
		fmt.Println(result)
	}
	if stuck := slices.IndexFunc(failed, func(r fault.Result) bool { return r.Stuck }); stuck >= 0 {
		return failed[stuck].Err
	}
	rows, err := stage.Finish(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("nothing stuck, nothing lost: each of %d acknowledged rows is on every instance of its cluster\n", rows)
	if rows, err = stage.CheckArchives(ctx); err != nil {
		return err
	}
	fmt.Printf("each of the %d rows of the clusters with backups is in a restore from the archive\n", rows)
	if _, err := r.Leaks(ctx); err != nil {
		return err
	}
	if len(failed) > 0 {
		return errors.New("some faults did not have the expected outcome")
	}
	return nil
}
