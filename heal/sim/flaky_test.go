package sim_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/heal/sim"
)

func TestOneFlakyStandbyDeposesNobody(t *testing.T) {
	faults := []string{
		"crash shop-1", "hang shop-1", "kill shop-1", "delete shop-1", "down shop-1", "busy shop-1", "slow shop-1", "strand shop-1",
		"split shop-1", "cut shop-0 shop-1", "cut shop-1 shop-0", "disk shop-1 frozen", "lose shop-1 volume", "repair",
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		script := fmt.Sprintf("> cluster %d %d\n> ready\n", 2+seed%4, seed)
		for range 8 {
			script += fmt.Sprintf("> %s\n> wait %dms\n", faults[random.IntN(len(faults))], random.IntN(4000))
		}
		transcript, err := sim.Play(script+"> repair\n> settle\n> status\n", sim.Story)
		if err != nil || !strings.Contains(transcript, "Ready, commits go through, term 1, primary shop-0") {
			t.Fatalf("the first primary is gone: %v\n%s", err, transcript)
		}
	}
}
