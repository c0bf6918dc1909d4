package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for the program, which also starts itself.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-test.") {
		main()
		return
	}
	m.Run()
}

func pgkeel(t *testing.T, dir string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func TestTheExampleWorksAsItIs(t *testing.T) {
	for _, dir := range []string{"examples/demo", "examples/demo/clusters"} {
		if out, errs, code := pgkeel(t, "../..", "validate", dir); out != "prod/shop: valid\n" || errs != "" || code != 0 {
			t.Errorf("validate %s: %q, %q, exit %d", dir, out, errs, code)
		}
	}
	out, errs, code := pgkeel(t, "../../examples/demo", "render", "clusters")
	if again, _, _ := pgkeel(t, "../../examples/demo", "render", "clusters"); again != out || code != 0 {
		t.Errorf("render is not repeatable, or fails: %s", errs)
	}
	for kind, want := range map[string]int{"PostgresCluster": 1, "StatefulSet": 1, "Service": 4, "Secret": 3, "PodDisruptionBudget": 1} {
		if got := strings.Count(out, "\nkind: "+kind+"\n"); got != want {
			t.Errorf("%d of kind %s, want %d", got, kind, want)
		}
	}
}

func TestAMistakeNamesItsFileAndField(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../examples/demo")); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(dir, "bases/shop/shop.yaml")
	spec, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, append(spec, "    tier: fast\n"...), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"validate", "render"} {
		out, errs, code := pgkeel(t, dir, command, "clusters")
		if out != "" || code != 1 || !strings.Contains(errs, "bases/shop/shop.yaml: spec.storage.tier: unknown field") {
			t.Errorf("%s: %q, %q, exit %d", command, out, errs, code)
		}
	}
	if _, errs, code := pgkeel(t, dir, "validate", "nowhere"); code != 1 || !strings.Contains(errs, "nowhere") {
		t.Errorf("a missing directory: %q, exit %d", errs, code)
	}
}
