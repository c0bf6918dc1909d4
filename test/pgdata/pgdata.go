// Package pgdata gives tests PostgreSQL's programs, a user that may run them, and data directories to run them on.
package pgdata

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/pgkeel/pgkeel/test/lab/tools"
	"github.com/pgkeel/pgkeel/test/need"
)

// The major versions that there are programs of.
const (
	Oldest = tools.OldestPostgres
	Newest = tools.NewestPostgres
)

const nobody = 65534

var (
	bins    = map[int]string{}
	prepare sync.Once
)

// Bin is the directory of a version's programs. The first call gives up root, as which PostgreSQL does not run.
func Bin(t testing.TB, major int) string {
	t.Helper()
	prepare.Do(func() {
		for major := Oldest; major <= Newest; major++ {
			bins[major] = need.Postgres(t, major)
		}
		if os.Geteuid() == 0 {
			must(t, errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody), os.Setenv("HOME", os.TempDir()), os.Chdir(os.TempDir())))
		}
	})
	if bins[major] == "" {
		return need.Postgres(t, major)
	}
	return bins[major]
}

// Dir is a directory for the test whose path is short enough for a socket. Call Bin first.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pg")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

// Init makes a data directory, with further options for initdb.
func Init(t testing.TB, bin string, options ...string) string {
	t.Helper()
	data := filepath.Join(Dir(t), "data")
	defaults := []string{"--pgdata", data, "--no-sync", "--username", "postgres", "--encoding", "UTF8", "--locale", "C.UTF-8", "--auth", "trust"}
	if output, err := exec.CommandContext(t.Context(), filepath.Join(bin, "initdb"), append(defaults, options...)...).CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v: %s", err, output)
	}
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
