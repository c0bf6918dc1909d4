package fault

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pgkeel/pgkeel/test/rig"
)

// turns is how many faults each cluster gets in a round of a random plan, and how many the whole lab then gets.
// The latter are so the fewer, as they must be: each takes long and runs alone.
const turns = 4

// InOrder plans each fault once on each cluster that it fits.
func InOrder(faults []Fault, shapes []rig.Shape, seed uint64) (plan []Trial) {
	dice := rand.New(rand.NewPCG(seed, 0))
	for _, fault := range faults {
		for subject, shape := range shapes {
			if fault.Fits(shape) {
				plan = append(plan, Trial{fault, subject, dice.Uint64()})
			}
		}
	}
	return plan
}

// AtRandom plans that many trials, or none if no fault fits. Each is drawn from the faults drawn least so far,
// so that a run of modest length meets the whole catalogue.
func AtRandom(faults []Fault, shapes []rig.Shape, seed uint64, count int) (plan []Trial) {
	dice, possible, drawn := rand.New(rand.NewPCG(seed, 1)), InOrder(faults, shapes, seed), map[string]int{}
	draw := func(eligible func(Trial) bool) {
		pool := slices.DeleteFunc(slices.Clone(possible), func(t Trial) bool { return !eligible(t) })
		if len(pool) == 0 {
			return
		}
		dice.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
		trial := slices.MinFunc(pool, func(a, b Trial) int { return drawn[a.Fault.Name] - drawn[b.Fault.Name] })
		trial.Seed = dice.Uint64()
		drawn[trial.Fault.Name]++
		plan = append(plan, trial)
	}
	for len(possible) > 0 && len(plan) < count {
		for i := range turns * len(shapes) {
			draw(func(t Trial) bool { return t.Fault.Scope != WholeLab && t.Subject == i%len(shapes) })
		}
		for range turns {
			draw(func(t Trial) bool { return t.Fault.Scope == WholeLab })
		}
	}
	return plan[:min(count, len(plan))]
}

// Run carries a plan out, and reports each result in turn. Between faults of the whole lab, the clusters go through
// their own trials side by side. Once report returns false no further trial begins.
func (st *Stage) Run(ctx context.Context, plan []Trial, report func(Result) bool) {
	var (
		reporting sync.Mutex
		stopped   bool
	)
	try := func(trials []Trial) {
		for _, trial := range trials {
			reporting.Lock()
			stop := stopped
			reporting.Unlock()
			if stop || ctx.Err() != nil {
				return
			}
			result := st.Try(ctx, trial)
			reporting.Lock()
			stopped = !report(result) || stopped
			reporting.Unlock()
		}
	}
	for len(plan) > 0 {
		queues := map[int][]Trial{}
		for ; len(plan) > 0 && plan[0].Fault.Scope != WholeLab; plan = plan[1:] {
			queues[plan[0].Subject] = append(queues[plan[0].Subject], plan[0])
		}
		var clusters sync.WaitGroup
		for _, queue := range queues {
			clusters.Go(func() { try(queue) })
		}
		clusters.Wait()
		if len(plan) > 0 {
			try(plan[:1])
			plan = plan[1:]
		}
	}
}
