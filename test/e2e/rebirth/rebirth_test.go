// Package rebirth destroys a whole Kubernetes cluster, and so cannot share the lab of the other end-to-end tests.
package rebirth

import (
	"errors"
	"os"
	"testing"

	"github.com/pgkeel/pgkeel/test/need"
	"github.com/pgkeel/pgkeel/test/rig"
	"github.com/pgkeel/pgkeel/test/routine"
	"github.com/pgkeel/pgkeel/test/story"
)

func TestMain(m *testing.M) {
	rig.Init()
	m.Run()
}

func TestDatabaseReturnsFromGitAndBucket(t *testing.T) {
	need.Lab(t)
	r, err := rig.Open(t.Context(), rig.Options{Majors: []int{story.Major}, Progress: os.Stdout})
	if err != nil {
		t.Fatal(err)
	}
	result := (&routine.Suite{Rig: r}).Play(t.Context(), routine.Rebirth)
	if err := errors.Join(result.Err, r.Close()); err != nil {
		t.Fatal(err)
	}
	t.Log(result)
}
