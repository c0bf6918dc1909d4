package lab_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/test/lab"
)

const (
	namespace = "test"
	serviceIP = "10.79.0.50"
	// silence is how long a test listens for something that a fault must prevent. A slow machine cannot make that fail.
	silence = time.Second
)

// fixture is a lab with the database of testdata/database.yaml.
type fixture struct{ *lab.Lab }

func (f fixture) try(t *testing.T, args ...string) (string, error) {
	out, err := f.Command(t.Context(), "kubectl", append([]string{"--namespace", namespace}, args...)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func (f fixture) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := f.try(t, args...)
	must(t, err)
	return out
}

// connect reaches the database from n2, through its Service.
func (f fixture) connect(t *testing.T) (conn *pgconn.PgConn) {
	t.Helper()
	config, err := pgconn.ParseConfig("postgres://postgres@" + serviceIP + "/postgres?sslmode=disable&connect_timeout=2")
	must(t, err)
	config.DialFunc = f.Node("n2").Dial
	eventually(t, func() error {
		conn, err = pgconn.ConnectConfig(t.Context(), config)
		return err
	})
	t.Cleanup(func() { conn.Conn().Close() })
	return conn
}

// sql returns the first value of the last statement's result, if there is one.
func (f fixture) sql(t *testing.T, statements string) string {
	t.Helper()
	results, err := f.connect(t).Exec(t.Context(), statements).ReadAll()
	must(t, err)
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

// mustHang also fails on a FIN or RST.
func mustHang(t *testing.T, conn *pgconn.PgConn, statement string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), silence)
	defer cancel()
	if _, err := conn.Exec(ctx, statement).ReadAll(); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("%s: got %v, want no answer", statement, err)
	}
}

func (f fixture) disk(t *testing.T, claim string) (disk *lab.Disk) {
	t.Helper()
	eventually(t, func() (err error) {
		disk, err = f.Disk(t.Context(), namespace, claim)
		return err
	})
	return disk
}

func (f fixture) podIP(t *testing.T, name string) string {
	t.Helper()
	pod, err := f.Client.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	return pod.Status.PodIP
}

func (f fixture) startDatabase(t *testing.T) {
	f.kubectl(t, "apply", "-f", "testdata/database.yaml")
	f.sql(t, "create table rows (id int); insert into rows values (1)")
	eventually(t, func() error {
		_, err := f.try(t, "exec", "neighbour-0", "--", "pg_isready", "-h", "db.test.svc")
		return err
	})
	if log := f.kubectl(t, "logs", "db-0"); !strings.Contains(log, "ready to accept connections") {
		t.Errorf("the log is:\n%s", log)
	}
	if status := f.kubectl(t, "exec", "db-0", "--", "cat", "/proc/1/status"); !strings.Contains(status, "Seccomp:\t2") {
		t.Errorf("PostgreSQL runs without a seccomp filter:\n%s", status)
	}
}
