package act

import (
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

func TestEachFailoverIsCountedOnceAsTheJournalMovesOn(t *testing.T) {
	at := func(second int64, reason string) api.Event {
		return api.Event{Time: time.Unix(second, 0), Reason: reason}
	}
	journal := []api.Event{at(1, "Failover"), at(3, "Failover"), at(4, "Switchover"), at(5, "Failover")}
	counted := tally{through: time.Unix(2, 0)}
	for _, window := range [][]api.Event{journal[:2], journal[:2], nil, journal[1:], journal[3:]} {
		counted = counted.add(window)
	}
	if counted.counts["Failover"] != 2 || counted.counts["Switchover"] != 1 {
		t.Errorf("the counts are %v", counted.counts)
	}
}
