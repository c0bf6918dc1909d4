// Routine plays the scenarios of rebuilds, storage and changes of the spec, each on a cluster of its own.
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

	"github.com/pgkeel/pgkeel/test/rig"
	"github.com/pgkeel/pgkeel/test/routine"
)

var (
	only     = flag.String("only", "", "play just the scenarios of these names")
	list     = flag.Bool("list", false, "print the names and run nothing")
	kill     = flag.Bool("kill", false, "also kill a leading controller or an agent in the middle of changes")
	seed     = flag.Uint64("seed", 0, "the seed of those kills (default: a new one)")
	abreast  = flag.Int("parallel", 4, "how many scenarios run side by side")
	wholeLab = flag.Bool("whole-lab", false, "on a named site, allow scenarios that disturb nodes, and so the other sites")
	remove   = flag.Bool("remove", false, "instead, remove the site with its clusters, volumes and repository")
	from     = flag.String("from", rig.LastRelease, "the commit whose build the scenario upgrade starts from")
	fixtures = flag.String("fixtures", "", "a folder in which the scenario upgrade saves what that build has stored")
	patience = flag.Duration("patience", 90*time.Second, "the limit on any one wait")
)

func main() { rig.Main(run) }

func run(ctx context.Context, o rig.Options) error {
	scenarios, err := routine.Choose(*only)
	switch {
	case err != nil:
		return fmt.Errorf("-only: %w", err)
	case *abreast < 1:
		return errors.New("-parallel must be at least 1")
	case *list:
		for _, scenario := range scenarios {
			fmt.Println(scenario.Name)
		}
		return nil
	}
	if *remove {
		return rig.RemoveSite(ctx, o)
	}
	if rig.Site != "" && !*wholeLab {
		if scenarios = slices.DeleteFunc(scenarios, func(s routine.Scenario) bool { return s.WholeLab }); len(scenarios) == 0 {
			return errors.New("that would disturb the other sites: add -whole-lab")
		}
	}
	o.Majors = routine.Majors
	r, err := rig.Open(ctx, o)
	if err != nil {
		return err
	}
	r.Patience = *patience
	return errors.Join(perform(ctx, &routine.Suite{Rig: r, Kill: *kill, Seed: *seed, From: *from, Fixtures: *fixtures}, scenarios), r.Close())
}

func perform(ctx context.Context, suite *routine.Suite, scenarios []routine.Scenario) error {
	if suite.Kill && suite.Seed == 0 {
		suite.Seed = 1 + rand.Uint64N(1e6)
		fmt.Println("killing with -seed", suite.Seed)
	}
	var (
		begun  = time.Now()
		done   int
		failed []string
	)
	suite.Run(ctx, scenarios, *abreast, func(result routine.Result) {
		done++
		fmt.Printf("%s %2d/%d  %s\n", time.Now().Format(time.TimeOnly), done, len(scenarios), result)
		if result.Err != nil {
			failed = append(failed, result.Scenario)
		}
	})
	fmt.Printf("\n%d of %d scenarios passed in %s\n", done-len(failed), len(scenarios), time.Since(begun).Round(time.Second))
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, ","))
	}
	return ctx.Err()
}
