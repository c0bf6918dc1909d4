package sim_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/heal/sim"
)

var (
	update = flag.Bool("update", false, "rewrite the scenarios with what happens now")
	play   = flag.String("play", "", "play the script or transcript in this file, and log every step")
)

// TestScenarios plays each file in testdata, which must be its own transcript.
func TestScenarios(t *testing.T) {
	if *play != "" {
		transcript, err := sim.Play(read(t, *play), sim.Steps)
		if t.Log("\n" + transcript); err != nil {
			t.Fatal(err)
		}
		return
	}
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want := read(t, file)
			got, err := sim.Play(want, sim.Story)
			switch {
			case err != nil:
				t.Fatalf("%v\n%s", err, got)
			case *update:
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			case got != want:
				t.Fatalf("%s\nif this is right, run with -update:\n%s", firstDifference(want, got), got)
			}
		})
	}
}

func TestBadScriptsAreRefused(t *testing.T) {
	for _, command := range []string{"explode shop-0", "crash", "crash shop-9", "crash heal-0", "stop shop-0", "wait soon", "scale 6", "mend all", "cluster 3 1"} {
		if _, err := sim.Play("> cluster 3 1\n> "+command, sim.Silent); err == nil || !strings.Contains(err.Error(), command) {
			t.Errorf("%q gave %v", command, err)
		}
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func firstDifference(want, got string) string {
	wanted, gotten := strings.Split(want+"\n(the end)", "\n"), strings.Split(got+"\n(the end)", "\n")
	i := 0
	for i < min(len(wanted), len(gotten))-1 && wanted[i] == gotten[i] {
		i++
	}
	return fmt.Sprintf("line %d is %q, not %q", i+1, gotten[i], wanted[i])
}
