package ledger_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/need"
)

// server starts a PostgreSQL that listens on a socket only.
func server(t *testing.T) ledger.Target {
	bin := need.Postgres(t, 18)
	dir, err := os.MkdirTemp("", "ledger") // t.TempDir is too long for a socket, and closed to other users
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var user *syscall.Credential
	if os.Getuid() == 0 {
		user = &syscall.Credential{Uid: 65534, Gid: 65534}
		must(t, os.Chown(dir, int(user.Uid), int(user.Gid)))
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "--username=postgres", "--auth=trust", "data").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	postgres := command("postgres", "-D", "data", "-k", dir, "-h", "", "-F")
	must(t, postgres.Start())
	t.Cleanup(func() {
		_ = postgres.Process.Signal(syscall.SIGQUIT)
		_ = postgres.Wait()
	})
	target := ledger.Target{Login: ledger.Login{User: "postgres"}, Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, ".s.PGSQL.5432"))
	}}
	await(t, target, "true")
	return target
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, check func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return check(), nil }) != nil {
		t.Fatal("never came true:", what)
	}
}

func await(t *testing.T, db ledger.Target, condition string) {
	t.Helper()
	eventually(t, condition, func() bool {
		answer, _ := db.Query(t.Context(), "SELECT "+condition)
		return slices.Equal(answer, []string{"t"})
	})
}

func run(t *testing.T, db ledger.Target, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		_, err := db.Query(t.Context(), sql)
		must(t, err)
	}
}

func TestWriterThroughAStall(t *testing.T) {
	db, ctx := server(t), t.Context()
	book, err := ledger.Create(ctx, db)
	must(t, err)
	writer := book.Write(ctx, db, ledger.Measuring)
	defer writer.Stop()
	commits := func() {
		since := time.Now()
		eventually(t, "a commit", func() bool { return writer.CommittedSince(since) == nil })
	}
	const waiting = "(SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep')"
	commits()

	run(t, db, "ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()")
	await(t, db, waiting+" >= 3") // new attempts come while the old ones hang
	stalled := time.Now()
	await(t, db, waiting+" >= 6")
	if writer.CommittedSince(stalled) == nil {
		t.Error("a commit that waits for a standby was counted")
	}

	run(t, db, "ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
	commits()
	await(t, db, "(SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'INSERT%') = 1") // one attempt carries on
}

func TestMissingFindsALostRow(t *testing.T) {
	db, ctx := server(t), t.Context()
	book, err := ledger.Create(ctx, db)
	must(t, err)
	writer := book.Write(ctx, db, ledger.Measuring)
	eventually(t, "five rows", func() bool { return len(book.Acknowledged()) >= 5 })
	writer.Stop()
	rows := book.Acknowledged()

	table, err := db.Query(ctx, "SELECT relname FROM pg_stat_user_tables")
	must(t, err)
	run(t, db, fmt.Sprintf("DELETE FROM %s WHERE id = %d", table[0], rows[2]))
	missing, err := book.Missing(ctx, db, rows)
	must(t, err)
	if !slices.Equal(missing, rows[2:3]) {
		t.Errorf("row %d was deleted, and %v are missing", rows[2], missing)
	}
}
