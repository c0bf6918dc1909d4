// Package need is how a test asks for what it cannot run without. What can be fetched is fetched. Anything else
// skips the test, except under CI=true, where it fails the test, so that CI never passes by leaving a suite out.
package need

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Root asks for the superuser.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		missing(t, errors.New("this test needs root"))
	}
}

// Lab asks for a machine on which the lab can come up. It does not start one.
func Lab(t testing.TB) {
	t.Helper()
	if err := tools.Install(t.Context(), t.Output()); err != nil {
		missing(t, err)
	}
}

// Postgres asks for a major version of PostgreSQL, and returns the directory of its programs.
func Postgres(t testing.TB, major int) string {
	t.Helper()
	dir, err := tools.PostgresBin(t.Context(), major)
	if err != nil {
		missing(t, err)
	}
	return dir
}

// SSHServer asks for OpenSSH's server, and returns the directory in which it is unpacked.
func SSHServer(t testing.TB) string {
	t.Helper()
	dir, err := tools.SSHServer(t.Context())
	if err != nil {
		missing(t, err)
	}
	return dir
}

// Tool asks for a program, such as etcd, kube-apiserver, helm, git, weed or pgbouncer, and returns its path.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := tools.Fetch(t.Context(), name)
	if err != nil {
		missing(t, err)
	}
	return path
}

func missing(t testing.TB, reason error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI may skip nothing: %v", reason)
	}
	// go test is silent about skips, so `make test` collects them in a file and prints it last.
	if list := os.Getenv("PGKEEL_SKIPPED"); list != "" {
		f, err := os.OpenFile(list, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		fmt.Fprintf(f, "%s: %v\n", t.Name(), reason)
	}
	t.Skipf("SKIPPED: %v", reason)
}
