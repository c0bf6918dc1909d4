package sim_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/heal/sim"
)

// TestMutantsAreCaught puts a classic mistake into the real source, and expects the random runs to lose a commit.
func TestMutantsAreCaught(t *testing.T) {
	mutants := []struct{ name, file, right, wrong string }{
		{
			"a fence set one too small", "../record/quorum.go",
			"len(q.Voters) - q.Copies + 1", "max(1, len(q.Voters)-q.Copies)",
		},
		{
			"a voter leaves the record before the setting", "../decide/voters.go",
			"v.begin(r.Quorum, record.Change{Kind: record.RemoveVoter,", "v.begin(r.Without(voter.ID), record.Change{Kind: record.RemoveVoter,",
		},
		{
			"a choice by LSN alone", "../record/position.go",
			"cmp.Or(cmp.Compare(p.Timeline, other.Timeline), cmp.Compare(p.LSN, other.LSN))", "cmp.Compare(p.LSN, other.LSN)",
		},
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			source := read(t, m.file)
			if n := strings.Count(source, m.right); n != 1 {
				t.Fatalf("%s has %q %d times: bring the mutant up to date", m.file, m.right, n)
			}
			overlay := overlay(t, m.file, strings.Replace(source, m.right, m.wrong, 1))
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, ".",
				"-run", "^TestSeeds$", "-seeds", "20000", "-promise", string(sim.NothingLost)).CombinedOutput()
			for line := range strings.Lines(string(output)) {
				if strings.Contains(line, "seed ") && strings.Contains(line, string(sim.NothingLost)) {
					t.Log(strings.TrimSpace(line))
					return
				}
			}
			t.Fatalf("the mutant was not caught:\n%s", output)
		})
	}
}

// overlay gives the go command's -overlay file for a build in which one file has other text.
func overlay(t *testing.T, file, text string) string {
	t.Helper()
	dir := t.TempDir()
	mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {file: mutant}})
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{mutant: []byte(text), overlay: replace} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}
