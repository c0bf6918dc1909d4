package sim_test

import (
	"errors"
	"flag"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pgkeel/pgkeel/heal/sim"
)

var (
	seeds   = flag.Uint64("seeds", 4000, "how many random runs to make")
	from    = flag.Uint64("from", 1, "the first of their seeds")
	seed    = flag.Uint64("seed", 0, "make only the run of this seed, and log its transcript")
	promise = flag.String("promise", "", "count only runs that break this promise")
)

func TestSeeds(t *testing.T) {
	failed := *seed
	if failed == 0 {
		if failed = search(*from, *seeds); failed == 0 {
			return
		}
	}
	transcript, err := sim.Run(failed, sim.Steps)
	t.Log("\n" + transcript)
	if err != nil {
		t.Fatalf("seed %d: %v\nto see it again: go test ./heal/sim -run Seeds -seed %d", failed, err, failed)
	}
	if *seed == 0 {
		t.Fatalf("seed %d failed once and then passed: the simulation is not deterministic", failed)
	}
}

// search returns a seed that fails, or zero.
func search(first, count uint64) uint64 {
	// Runs keep almost nothing, so with the default the collector would hardly stop.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var taken, failed atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= count && failed.Load() == 0; n = taken.Add(1) {
				if _, err := sim.Run(first+n-1, sim.Silent); counts(err) {
					failed.CompareAndSwap(0, first+n-1)
				}
			}
		})
	}
	workers.Wait()
	return failed.Load()
}

func counts(err error) bool {
	if violation, ok := errors.AsType[*sim.Violation](err); ok && *promise != "" {
		return violation.Promise == sim.Promise(*promise)
	}
	return err != nil
}

func TestTranscriptsReplay(t *testing.T) {
	for seed := uint64(1); seed <= 30; seed++ {
		transcript, _ := sim.Run(seed, sim.Steps)
		if again, _ := sim.Play(transcript, sim.Steps); again != transcript {
			t.Fatalf("seed %d replays differently: %s", seed, firstDifference(transcript, again))
		}
	}
}
