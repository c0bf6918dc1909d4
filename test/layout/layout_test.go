// Package layout holds the test that imports run one way: policy <- render <- sync, heal <- cmd.
package layout

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/pgkeel/pgkeel/"

// rules say what the packages under a path must not depend on, however indirectly.
var rules = map[string][]string{
	"policy":           {module + "render", module + "sync", module + "heal", "k8s.io/client-go", "github.com/go-git", "github.com/jackc"},
	"render":           {module + "sync", module + "heal", "k8s.io/client-go", "github.com/go-git", "github.com/jackc"},
	"sync":             {module + "heal", "github.com/jackc"},
	"heal":             {module + "sync", module + "render/source", "github.com/go-git", "sigs.k8s.io/kustomize"},
	"observe":          {module + "render", module + "sync", module + "heal"},
	"observe/metrics":  {"k8s.io"},
	"heal/agent":       {module + "render", "k8s.io/client-go"},
	"cmd/pgkeel-agent": {module + "render", module + "sync", "k8s.io/client-go"},
	"cmd":              {module + "test"},
}

// pure are the layers that do no I/O, and so import none of inputOutput themselves.
var (
	pure        = []string{"policy", "render"}
	inputOutput = []string{"os", "net/http", "syscall"}
)

func under(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

func TestImportsRunOneWay(t *testing.T) {
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", "list", "-json=Dir,ImportPath,Imports,Deps", "./policy/...", "./render/...", "./sync/...", "./heal/...", "./observe/...", "./cmd/...")
	list.Dir, list.Stderr = "../..", &stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v: %s", err, &stderr)
	}
	checked := map[string]bool{}
	for decoder := json.NewDecoder(strings.NewReader(string(out))); ; {
		var p struct {
			Dir, ImportPath string
			Imports, Deps   []string
		}
		if err := decoder.Decode(&p); err == io.EOF {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		// go test reuses a result until something changes that the test itself has opened.
		if _, err := os.ReadDir(p.Dir); err != nil {
			t.Fatal(err)
		}
		forbid := func(imports, banned []string) {
			for _, ban := range banned {
				if i := slices.IndexFunc(imports, func(path string) bool { return under(path, ban) }); i >= 0 {
					t.Errorf("%s depends on %s", p.ImportPath, imports[i])
				}
			}
		}
		for dir, banned := range rules {
			if under(p.ImportPath, module+dir) {
				checked[dir] = true
				forbid(p.Deps, banned)
				if slices.Contains(pure, dir) {
					forbid(p.Imports, inputOutput)
				}
			}
		}
	}
	for dir := range rules {
		if !checked[dir] {
			t.Errorf("there is no package under %s", dir)
		}
	}
}
