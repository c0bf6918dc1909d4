package e2e

import (
	"testing"

	"github.com/pgkeel/pgkeel/test/routine"
)

// TestRoutineChanges plays a reload, a rollout and a full disk. The command routine plays them all.
func TestRoutineChanges(t *testing.T) {
	suite := &routine.Suite{Rig: installed(t)}
	scenarios, err := routine.Choose("reload,restart-parameter,data-disk-full")
	must(t, err)
	for _, scenario := range scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			result := suite.Play(t.Context(), scenario)
			must(t, result.Err)
			t.Log(result)
		})
	}
}
