package importer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/pgdata"
)

const (
	password = `it's a \ "password"`
	patience = 3 * time.Minute
)

func TestMain(m *testing.M) {
	settleTime = time.Second
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what func() string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for " + what())
		}
	}
}

// database is a server that a test can ask on its socket.
type database struct {
	t            *testing.T
	socket, user string
	port         uint16
}

func (d database) connect(name string) (*pgx.Conn, error) {
	config, err := scratch.Superuser(d.socket, d.port, name)
	if err != nil {
		return nil, err
	}
	config.User, config.RuntimeParams["search_path"] = d.user, "public"
	return pgx.ConnectConfig(d.t.Context(), config)
}

func (d database) sql(name string, statements ...string) {
	d.t.Helper()
	conn, err := d.connect(name)
	must(d.t, err)
	defer hangUp(conn)
	for _, statement := range statements {
		_, err := conn.Exec(d.t.Context(), statement)
		must(d.t, err)
	}
}

func (d database) ask(name, sql string) (answer string) {
	d.t.Helper()
	conn, err := d.connect(name)
	must(d.t, err)
	defer hangUp(conn)
	must(d.t, conn.QueryRow(d.t.Context(), "select coalesce(string_agg(trim(r::text, '()'), ' '), '') from ("+sql+") r").Scan(&answer))
	return answer
}

func (d database) expect(name, sql, want string) {
	d.t.Helper()
	if got := d.ask(name, sql); got != want {
		d.t.Errorf("%s\ngives %q, and not %q", sql, got, want)
	}
}

// elsewhere is a source on loopback, as another operator would run it. It has the table ledger in the database shop.
// The role streamer may only replicate, with a certificate.
type elsewhere struct {
	database
	bin, data  string
	authority  *pki.Authority
	postmaster *exec.Cmd
}

func newElsewhere(t *testing.T, major int, founder string) *elsewhere {
	bin := pgdata.Bin(t, major)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, errors.Join(err, listener.Close()))
	e := &elsewhere{bin: bin, data: pgdata.Init(t, bin, "--username", founder)}
	e.database = database{t: t, socket: filepath.Dir(e.data), user: founder, port: uint16(listener.Addr().(*net.TCPAddr).Port)}
	e.authority, err = pki.NewAuthority("elsewhere", time.Now())
	must(t, err)
	own, err := e.authority.Issue("source", []string{"localhost"}, time.Now())
	must(t, err)
	for file, content := range map[string]string{
		"server.crt": string(own.Cert), "server.key": string(own.Key), "root.crt": string(e.authority.Cert),
		"postgresql.conf": "include 'custom.conf'", "postgresql.auto.conf": "work_mem = '77MB'",
		"custom.conf": fmt.Sprintf("listen_addresses = '127.0.0.1'\nport = %d\nunix_socket_directories = '%s'\nfsync = off\nshared_buffers = 16MB\n"+
			"autovacuum = off\narchive_mode = on\narchive_command = 'true'\nssl = on\nssl_ca_file = 'root.crt'", e.port, e.socket),
		"pg_hba.conf": "local all all trust\nhostssl replication streamer all cert\nhostssl all,replication all all scram-sha-256\n",
	} {
		must(t, os.WriteFile(filepath.Join(e.data, file), []byte(content), 0o600))
	}
	t.Cleanup(func() { e.stop(syscall.SIGQUIT) })
	e.start()
	e.sql("postgres", "set password_encryption = 'scram-sha-256'", "alter role current_user password $$"+password+"$$",
		"create role streamer login replication", "create role shop login password 'sesame'", "create database shop owner shop")
	e.sql("shop", "create table ledger (n int primary key)")
	return e
}

func (e *elsewhere) start(args ...string) {
	e.t.Helper()
	e.postmaster = exec.Command(filepath.Join(e.bin, "postgres"), append([]string{"-D", e.data}, args...)...)
	must(e.t, e.postmaster.Start())
	eventually(e.t, func() string { return "the source to start" }, func() bool {
		conn, err := e.connect("template1")
		if err == nil {
			hangUp(conn)
		}
		return err == nil
	})
}

func (e *elsewhere) stop(signal syscall.Signal) {
	if e.postmaster != nil {
		must(e.t, e.postmaster.Process.Signal(signal))
		_ = e.postmaster.Wait() // an immediate stop is no success
		e.postmaster = nil
	}
}

// write adds the rows 1, 2, 3... until the test or the source ends. It gives the last that was acknowledged.
func (e *elsewhere) write() (acknowledged func() int64) {
	conn, err := e.connect("shop")
	must(e.t, err)
	var last atomic.Int64
	var writing sync.WaitGroup
	e.t.Cleanup(writing.Wait)
	writing.Go(func() {
		defer hangUp(conn)
		for n := int64(1); ; n++ {
			if _, err := conn.Exec(e.t.Context(), "insert into ledger values ($1)", n); err != nil {
				return
			}
			last.Store(n)
			time.Sleep(5 * time.Millisecond)
		}
	})
	eventually(e.t, func() string { return "a first row" }, func() bool { return last.Load() > 0 })
	return last.Load
}

// move is an import under test.
type move struct {
	Options
	t       *testing.T
	cutover atomic.Bool

	cancel context.CancelFunc
	over   chan struct{}
	result Result
	err    error

	mu   sync.Mutex
	said []string
}

func (e *elsewhere) move(method origin.Method, major int) *move {
	dir := pgdata.Dir(e.t)
	m := &move{t: e.t}
	m.Options = Options{
		Cluster: names.Cluster{Namespace: "prod", Name: "new-shop"}, Bin: pgdata.Bin(e.t, major), Data: filepath.Join(dir, "data"), WALDir: filepath.Join(dir, "wal"),
		Source: origin.Import{Method: method, Host: "localhost", Port: int32(e.port), User: e.user},
		Keys:   origin.Keys{Password: password, CA: string(e.authority.Cert)}, Cutover: m.cutover.Load,
		Progress: func(sentence string) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.said = append(m.said, sentence)
			e.t.Log(sentence)
		},
	}
	e.t.Cleanup(m.kill)
	return m
}

func (m *move) start() {
	ctx, cancel := context.WithTimeout(m.t.Context(), 2*patience)
	m.cancel, m.over, m.said = cancel, make(chan struct{}), nil
	go func() {
		defer close(m.over)
		m.result, m.err = Run(ctx, m.Options)
	}()
}

func (m *move) kill() {
	if m.cancel != nil {
		m.cancel()
		<-m.over
	}
}

func (m *move) told() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.said, "\n")
}

// await waits until the latest sentence has those words.
func (m *move) await(words string) {
	m.t.Helper()
	eventually(m.t, func() string { return fmt.Sprintf("%q", words) }, func() bool {
		select {
		case <-m.over:
			m.t.Fatalf("the import ended before it said %q: %v", words, m.err)
		default:
		}
		told := m.told()
		return strings.Contains(told[strings.LastIndexByte(told, '\n')+1:], words)
	})
}

// refused runs an import that must fail in those words.
func (m *move) refused(words string) {
	m.t.Helper()
	m.start()
	if <-m.over; m.err == nil || !strings.Contains(m.err.Error(), words) || strings.Contains(m.err.Error(), password) {
		m.t.Errorf("the import gives %v, and not %q", m.err, words)
	}
}

func (m *move) noted(words string) bool {
	return strings.Contains(strings.Join(m.result.Notes, "\n"), words)
}

// finish waits for the end, checks what every import must leave, and starts a server on that.
func (m *move) finish() database {
	t := m.t
	t.Helper()
	<-m.over
	must(t, m.err)
	control, err := scratch.ReadControl(t.Context(), m.Bin, m.Data)
	must(t, err)
	got := []string{control["Database cluster state"], control["Bytes per WAL segment"], control["Data page checksum version"], control["Database system identifier"]}
	if want := []string{"shut down", fmt.Sprint(wal.SegmentSize), "1", m.result.SystemID}; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the control file says %q, and not %q", got, want)
	}
	if end, _, err := wal.Dir(m.WALDir).End(); err != nil || end.Timeline != m.result.Timeline {
		t.Errorf("the WAL ends at %v, and not on timeline %d: %v", end, m.result.Timeline, err)
	}
	entries, err := os.ReadDir(m.Data)
	must(t, err)
	for _, entry := range entries {
		if entry.Type().IsRegular() && entry.Name() != "PG_VERSION" {
			t.Errorf("%s is left", entry.Name())
		}
	}
	if output, err := scratch.Command(t.Context(), m.Bin, "pg_checksums", "--check", m.Data).CombinedOutput(); err != nil {
		t.Errorf("pg_checksums: %s", output)
	}
	if again, err := Run(t.Context(), m.Options); err != nil || fmt.Sprint(again) != fmt.Sprint(m.result) {
		t.Errorf("another run gives %v, %v", again, err)
	}

	// pgkeel starts it as a standby, and promotes that.
	server, err := scratch.Start(t.Context(), scratch.Options{Bin: m.Bin, Data: m.Data, Mode: scratch.Standby})
	must(t, err)
	t.Cleanup(server.Kill)
	must(t, server.Ready(t.Context()))
	d := database{t: t, socket: server.Socket(), user: "postgres", port: scratch.Port}
	d.expect("postgres", `select rolreplication, has_function_privilege(oid, 'pg_read_binary_file(text)', 'execute'),
		(select count(*) from pg_replication_slots) from pg_roles where rolname = 'pgkeel_member'`, "t,t,0")
	return d
}
