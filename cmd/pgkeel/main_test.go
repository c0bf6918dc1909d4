package main

import (
	"os"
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

func TestTheExampleWorksAsItIs(t *testing.T) {
	for _, dir := range []string{"examples/demo", "examples/demo/clusters"} {
		if out, errs, code := newPerson(t, "../..").try("validate", dir); out != "prod/shop: valid\n" || errs != "" || code != 0 {
			t.Errorf("validate %s: %q, %q, exit %d", dir, out, errs, code)
		}
	}
	demo := newPerson(t, "../../examples/demo")
	out, errs, code := demo.try("render", "clusters")
	if again, _, _ := demo.try("render", "clusters"); again != out || code != 0 {
		t.Errorf("render is not repeatable, or fails: %s", errs)
	}
	for kind, want := range map[string]int{"PostgresCluster": 1, "StatefulSet": 1, "Service": 4, "Secret": 4, "PodDisruptionBudget": 1} {
		if got := strings.Count(out, "\nkind: "+kind+"\n"); got != want {
			t.Errorf("%d of kind %s, want %d", got, kind, want)
		}
	}
}

func TestAMistakeNamesItsFileAndField(t *testing.T) {
	dir := t.TempDir()
	p := newPerson(t, dir)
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
		out, errs, code := p.try(command, "clusters")
		if out != "" || code != 1 || !strings.Contains(errs, "bases/shop/shop.yaml: spec.storage.tier: unknown field") {
			t.Errorf("%s: %q, %q, exit %d", command, out, errs, code)
		}
	}
	if _, errs, code := p.try("validate", "nowhere"); code != 2 || !strings.Contains(errs, "nowhere") {
		t.Errorf("a missing directory: %q, exit %d", errs, code)
	}
}

func TestMisuseIsNoAnswer(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	for line, want := range map[string]string{
		"stauts":                    "Did you mean this?",
		"status":                    "give its URL with --remote",
		"status -o xml":             "must be one of text, json",
		"plan":                      "not a Git repository",
		"pause":                     "name one cluster, or give --all",
		"pause shop --all":          "name one cluster, or give --all",
		"pause shop --until 2d":     "must be a duration",
		"pause shop --until -1h":    "over before it began",
		"wait --interval 0":         "at least 10ms",
		"wait":                      "--path",
		"wait --path ../other":      "leaves the repository",
		"rebuild shop":              `"instance" not set`,
		"validate --values no.yaml": "no.yaml",
	} {
		p.want(2, line, want)
	}
}
