package tools_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

func TestCache(t *testing.T) {
	t.Setenv("PGKEEL_LAB", t.TempDir())
	dir := filepath.Join(tools.Home(), "tools", "thing")
	interrupted := errors.New("interrupted")
	for _, step := range []struct {
		name, recipe string
		outcome      error
		wantBuild    bool
	}{
		{"first attempt", "1", interrupted, true},
		{"after an interruption", "1", nil, true},
		{"same recipe", "1", nil, false},
		{"new recipe, interrupted", "2", interrupted, true},
		{"back to the old recipe", "1", nil, true},
	} {
		built := false
		err := tools.Cache(dir, []string{step.recipe}, func() error {
			built = true
			// Mkdir fails if the remains of an earlier attempt are still there.
			if err := os.Mkdir(dir, 0o755); err != nil {
				return err
			}
			return step.outcome
		})
		if built != step.wantBuild || !errors.Is(err, step.outcome) {
			t.Fatalf("%s: built is %v, error is %v", step.name, built, err)
		}
	}
}
