// Endurance runs a fleet under pushes and faults, fails if pgkeel's processes grow, and ends with the loss of a node.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/pgkeel/pgkeel/test/endurance"
	"github.com/pgkeel/pgkeel/test/rig"
)

var plan endurance.Plan

func main() {
	flag.IntVar(&plan.Clusters, "clusters", 20, "how many clusters to run")
	flag.IntVar(&plan.Instances, "instances", 2, "how many instances each has")
	flag.DurationVar(&plan.Length, "for", 30*time.Minute, "how long the pushes and faults go on")
	flag.Uint64Var(&plan.Seed, "seed", 0, "the seed of the draw (default: a new one)")
	flag.BoolVar(&plan.LoseNode, "lose-node", rig.Site == "", "cut a node's power, which disturbs every site")
	rig.Main(run)
}

func run(ctx context.Context, o rig.Options) error {
	if plan.Clusters < 1 || plan.Instances < 2 || plan.Instances > 3 || plan.Length < 30*time.Second {
		return errors.New("it takes at least one cluster, of 2 or 3 instances, for at least 30s")
	}
	if plan.Seed == 0 {
		plan.Seed = 1 + rand.Uint64N(1e6)
	}
	o.Majors = []int{endurance.Major}
	r, err := rig.Open(ctx, o)
	if err != nil {
		return err
	}
	fmt.Printf("%d clusters of %d instances for %s with -seed %d\n", plan.Clusters, plan.Instances, plan.Length, plan.Seed)
	return errors.Join(endurance.Run(ctx, r, plan, o.Progress), r.Close())
}
