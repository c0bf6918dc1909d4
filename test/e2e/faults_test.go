package e2e

import (
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/test/fault"
	"github.com/pgkeel/pgkeel/test/rig"
	"github.com/pgkeel/pgkeel/test/story"
)

var (
	solo = rig.Shape{Name: "solo", Instances: 1, Major: story.Major}
	pair = rig.Shape{Name: "pair", Instances: 2, Major: story.Major}
	trio = rig.Shape{Name: "trio", Instances: 3, Major: story.Major}
)

// TestFaults runs a few faults of each kind. The command chaos runs them all.
func TestFaults(t *testing.T) {
	for _, c := range []struct {
		shape  rig.Shape
		faults []string
	}{
		{trio, []string{
			"postmaster-killed", "switchover", "primary-alone", "standby-from-primary", "last-copies-lost",
			"record-rolled-back", "controller-killed-midway", "api-down",
		}},
		{pair, []string{"pod-deleted", "standby-alone", "volume-empty", "node-drained"}},
		{solo, []string{"postmaster-killed", "only-volume-empty"}},
	} {
		t.Run(c.shape.Name, func(t *testing.T) {
			faults, err := fault.Choose(strings.Join(c.faults, ","))
			must(t, err)
			endure(t, c.shape, faults)
		})
	}
}

func endure(t *testing.T, shape rig.Shape, faults []fault.Fault) {
	stage, err := fault.Prepare(t.Context(), installed(t), shape)
	must(t, err)
	for _, f := range faults {
		var result fault.Result
		t.Run(f.Name, func(t *testing.T) {
			result = stage.Try(t.Context(), fault.Trial{Fault: f})
			must(t, result.Err)
			t.Log(result)
		})
		if result.Stuck {
			t.FailNow()
		}
	}
	rows, err := stage.Finish(t.Context())
	must(t, err)
	t.Logf("%d acknowledged rows are on every instance", rows)
}
