package fault

import (
	"slices"
	"testing"

	"github.com/pgkeel/pgkeel/test/rig"
)

var fleet = []rig.Shape{{Instances: 1}, {Instances: 2, Backups: true}, {Instances: 3, Backups: true}, {Instances: 5}, {Instances: 3}}

func TestRandomPlanMeetsEveryFaultWhereItFits(t *testing.T) {
	for seed := range uint64(10) {
		plan := AtRandom(Catalogue(), fleet, seed, 200)
		if len(plan) != 200 {
			t.Fatalf("seed %d: %d trials", seed, len(plan))
		}
		for _, trial := range plan {
			if shape := fleet[trial.Subject]; !trial.Fault.Fits(shape) {
				t.Errorf("seed %d: %s on %+v", seed, trial.Fault.Name, shape)
			}
		}
		for _, fault := range Catalogue() {
			if !slices.ContainsFunc(plan, func(trial Trial) bool { return trial.Fault.Name == fault.Name }) {
				t.Errorf("seed %d: %s never runs", seed, fault.Name)
			}
		}
	}
}

func TestSeedDecidesThePlan(t *testing.T) {
	same := func(a, b uint64) bool {
		return slices.EqualFunc(AtRandom(Catalogue(), fleet, a, 50), AtRandom(Catalogue(), fleet, b, 50), func(a, b Trial) bool {
			return a.Fault.Name == b.Fault.Name && a.Subject == b.Subject && a.Seed == b.Seed
		})
	}
	if !same(1, 1) || same(1, 2) {
		t.Errorf("the same seed gives the same plan: %t; another does: %t", same(1, 1), same(1, 2))
	}
}

func TestNoPlanWhereNothingFits(t *testing.T) {
	if plan := AtRandom([]Fault{{Sizes: atLeast(7)}}, fleet, 1, 10); len(plan) > 0 {
		t.Errorf("%d trials", len(plan))
	}
}
