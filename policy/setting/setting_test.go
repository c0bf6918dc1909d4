//go:build unix

package setting

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pgkeel/pgkeel/test/need"
)

var update = flag.Bool("update", false, "write catalog.txt from the servers")

// modules are the bundled ones that people preload, and that have parameters.
const modules = "pg_stat_statements,auto_explain,pg_prewarm,auth_delay,pg_trgm,plpgsql"

func TestTheCatalogIsWhatServersSay(t *testing.T) {
	said := map[string][]byte{}
	for major := Oldest; major <= Newest; major++ {
		for name, effect := range ask(t, need.Postgres(t, major)) {
			if said[name] == nil {
				said[name] = bytes.Repeat([]byte{byte(Unknown)}, Newest-Oldest+1)
			}
			said[name][major-Oldest] = byte(effect)
		}
	}
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(said)) {
		text = fmt.Appendf(text, "%s %s\n", said[name], name)
		for i, want := range said[name] {
			if got := EffectOf(name, Oldest+i); got != Effect(want) && !*update {
				t.Errorf("%s in %d: the catalog has %c, and the server %c", name, Oldest+i, got, want)
			}
		}
	}
	if *update {
		if err := os.WriteFile("catalog.txt", text, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(said) != len(effects()) {
		t.Errorf("the catalog has %d parameters, and the servers %d; run this test with -update", len(effects()), len(said))
	}
}

// ask starts a server that has only a socket, and reads its pg_settings.
func ask(t *testing.T, bin string) map[string]Effect {
	// The parents of t.TempDir are closed to the user that PostgreSQL runs as.
	dir, err := os.MkdirTemp("", "pgkeel-settings-")
	if err == nil {
		t.Cleanup(func() { os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o777)
	}
	if err != nil {
		t.Fatal(err)
	}
	run := func(input, program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, program), args...)
		cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"PGDATA=data", "PATH=" + os.Getenv("PATH")}, strings.NewReader(input)
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", program, err, out)
		}
		return string(out)
	}
	run("", "initdb", "--no-sync", "--no-locale")
	run("", "pg_ctl", "start", "--wait", "--log=log", "-o", "-F -h '' -k "+dir+" -c shared_preload_libraries="+modules)
	defer run("", "pg_ctl", "stop", "--mode=immediate")
	out := run("", "psql", "-XAt", "-h", dir, "postgres", "-c", "select lower(name), context from pg_settings")
	found := map[string]Effect{}
	for _, row := range regexp.MustCompile(`(?m)^(\S+)\|(\S+)$`).FindAllStringSubmatch(out, -1) {
		switch name, context := row[1], row[2]; context {
		case "postmaster":
			found[name] = Restart
		case "internal":
			found[name] = Fixed
		default:
			found[name] = Reload
		}
	}
	return found
}

func TestAnUnknownVersionGetsTheCostliestEffect(t *testing.T) {
	// From 18 on, autovacuum_max_workers can be reloaded.
	for major, want := range map[int]Effect{17: Restart, 18: Reload, 0: Restart} {
		if got := EffectOf("Autovacuum_Max_Workers", major); got != want {
			t.Errorf("version %d: %c, want %c", major, got, want)
		}
	}
}
