package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/pgkeel/pgkeel/test/routine"
)

// TestRoutineChanges plays the quick scenarios. The command routine plays them all.
func TestRoutineChanges(t *testing.T) {
	const abreast = 3
	quick := slices.DeleteFunc(routine.Catalogue(), func(s routine.Scenario) bool { return !s.Quick })
	suite := &routine.Suite{Rig: installed(t)}
	for _, major := range routine.Majors {
		must(t, suite.Rig.LoadImage(t.Context(), fmt.Sprint("postgres:", major)))
	}
	suite.Run(t.Context(), quick, abreast, func(result routine.Result) {
		t.Run(result.Scenario, func(t *testing.T) {
			must(t, result.Err)
			t.Log(result)
		})
	})
}
