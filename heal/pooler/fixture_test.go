package pooler

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
	"github.com/pgkeel/pgkeel/test/need"
)

const (
	patience = time.Minute
	nobody   = 65534
	// The role and the database have names that need quoting everywhere.
	role, database, password = `o'dd "role"`, `odd db`, `it's a \ "password"`
	poolerHost               = "shop-pooler.prod.svc"
)

var (
	cluster         = names.Cluster{Namespace: "prod", Name: "shop"}
	binDir, program string
	prepare         sync.Once
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

// eventually waits until the check passes.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: %v", what, err)
		}
	}
}

// site is a primary, its standby and a pooler, each on a loopback address of its own.
type site struct {
	*testing.T
	Options
	ctx       context.Context
	authority *pki.Authority
	a, b      *server
	terminate context.CancelFunc
	ended     chan error
}

// server is an instance: real PostgreSQL, and a Desk to which the test posts what an agent would.
type server struct {
	Desk
	site         *site
	address, dir string
}

func newSite(t *testing.T, parameters map[string]string) *site {
	prepare.Do(func() {
		binDir, program = need.Postgres(t, 18), need.Tool(t, "pgbouncer")
		if os.Geteuid() == 0 { // neither program runs as root
			must(t, errors.Join(syscall.Setgid(nobody), syscall.Setuid(nobody), os.Setenv("HOME", os.TempDir())))
		}
	})
	if program == "" {
		need.Postgres(t, 18)
		need.Tool(t, "pgbouncer")
	}
	t.Parallel()
	dir := got(os.MkdirTemp("", "pool"))(t) // short enough for a socket
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	s := &site{T: t, ctx: ctx, authority: got(pki.NewAuthority("shop", time.Now()))(t), Options: Options{
		Cluster: cluster, Program: program, Instances: "127.0.0.2", Listen: "127.0.0.1",
		Secrets: filepath.Join(dir, "secrets"), Settings: dir, Run: dir, Ports: freePorts(t),
	}}
	s.a = &server{site: s, address: "127.0.0.2", dir: filepath.Join(dir, "a")}
	s.b = &server{site: s, address: "127.0.0.3", dir: filepath.Join(dir, "b")}
	s.found()
	must(t, os.Mkdir(s.Secrets, 0o700))
	s.mount(s.authority.Cert, "first")
	s.settle(parameters)
	s.runPooler()
	return s
}

// freePorts stay taken on one address that nothing here uses, so that no other test is given them.
func freePorts(t *testing.T) Ports {
	free := func() int {
		listener := got(net.Listen("tcp", "127.0.0.9:0"))(t)
		t.Cleanup(func() { _ = listener.Close() })
		return listener.Addr().(*net.TCPAddr).Port
	}
	return Ports{Clients: free(), Probe: free(), Postgres: free(), Desk: free()}
}

func (s *site) found() {
	own := got(s.authority.Issue(names.MemberIdentity, []string{cluster.ServerName(), pki.Host(cluster)}, time.Now()))(s.T)
	s.a.run("initdb", "-D", s.a.dir, "-U", "postgres", "--no-sync", "--locale=C", "--wal-segsize=1")
	for file, content := range map[string][]byte{
		"server.crt": own.Cert, "server.key": own.Key, "pg_hba.conf": []byte(openHBA),
		"postgresql.conf": fmt.Appendf(nil, "port=%d\nssl=on\nfsync=off\nshared_buffers=8MB\nunix_socket_directories=''\n", s.Ports.Postgres),
	} {
		must(s.T, os.WriteFile(filepath.Join(s.a.dir, file), content, 0o600))
	}
	s.a.start()
	s.a.sql(`create role "o'dd ""role""" login password 'it''s a \ "password"'`, `create database "odd db" owner "o'dd ""role"""`,
		`create role pgkeel_pooler login password 'first'`, `create schema pgkeel authorization pgkeel_pooler`,
		`create function pgkeel.pooler_login(text, out name, out text) returns setof record security definer
			language sql as 'select rolname, rolpassword from pg_authid where rolname = $1'`)
	s.b.run("pg_basebackup", "-D", s.b.dir, "-d", s.a.superuser(), "-R", "-c", "fast", "--no-sync")
	s.b.start()
	credentials := got(link.Credentials(cluster, s.authority.Cert, own))(s.T)
	s.a.attend(credentials)
	s.b.attend(credentials)
	s.a.post(1, true, true)
	s.b.post(1, false, true)
}

const (
	closedHBA = "host all,replication postgres all trust\n"
	openHBA   = closedHBA + "hostssl all all all scram-sha-256\n"
)

// mount gives the pooler a new certificate, as sync and the kubelet would.
func (s *site) mount(authorities []byte, password string) pki.Pair {
	own := got(s.authority.Issue(names.PoolerIdentity, []string{poolerHost}, time.Now()))(s.T)
	data := pki.Mount{Authorities: authorities, Clients: authorities, Member: own}.Data()
	data[names.KeyPassword] = []byte(password)
	for key, content := range data {
		must(s.T, s.replace(filepath.Join("secrets", key), content))
	}
	return own
}

func (s *site) settle(parameters map[string]string) {
	settings := bouncer.Settings{Format: bouncer.Format, Mode: bouncer.Transaction, Parameters: parameters}
	must(s.T, s.replace(names.KeyPooler, got(json.Marshal(settings))(s.T)))
}

func (s *site) runPooler() {
	var terminated context.Context
	terminated, s.terminate = context.WithCancel(s.ctx)
	s.ended = make(chan error, 1)
	go func() {
		defer close(s.ended)
		s.ended <- Run(terminated, s.Options)
	}()
	s.Cleanup(func() { must(s.T, <-s.ended) })
	eventually(s.T, "the pooler is ready", s.probe)
	eventually(s.T, "both instances hear the pooler", func() error {
		if heard := s.a.hears() + s.b.hears(); heard != 2 {
			return fmt.Errorf("%d do", heard)
		}
		return nil
	})
}

func (s *site) probe() error {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", s.Ports.Probe, names.ReadyPath))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// dial connects through the pooler, and verifies its name.
func (s *site) dial(change ...func(*pgx.ConnConfig)) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(fmt.Sprintf("host=127.0.0.1 port=%d default_query_exec_mode=exec", s.Ports.Clients))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.authority.Cert)
	config.User, config.Password, config.Database = role, password, database
	config.TLSConfig, config.Fallbacks = &tls.Config{RootCAs: roots, ServerName: poolerHost}, nil
	for _, change := range change {
		change(config)
	}
	return pgx.ConnectConfig(s.ctx, config)
}

func (s *site) client() *pgx.Conn {
	s.Helper()
	conn := got(s.dial())(s.T)
	s.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// whereIs is the address of the server that the client's next query reaches.
func (s *site) whereIs(conn *pgx.Conn) (address string, err error) {
	err = conn.QueryRow(s.ctx, "select host(inet_server_addr())").Scan(&address)
	return address, err
}

// shows waits until PgBouncer's console has a row with these values.
func (s *site) shows(what string, want map[string]string) {
	s.Helper()
	console := got(pgx.Connect(s.ctx, fmt.Sprintf(
		"host=%s port=%d user=pgbouncer dbname=pgbouncer default_query_exec_mode=simple_protocol", s.Options.Run, s.Ports.Clients)))(s.T)
	defer console.Close(s.ctx)
	eventually(s.T, fmt.Sprint(what, " has ", want), func() error {
		result := got(console.PgConn().Exec(s.ctx, "SHOW "+what).ReadAll())(s.T)[0]
		for _, row := range result.Rows {
			matches := 0
			for i, field := range result.FieldDescriptions {
				if value, wanted := want[field.Name]; wanted && value == string(row[i]) {
					matches++
				}
			}
			if matches == len(want) {
				return nil
			}
		}
		return fmt.Errorf("it has %s", result.Rows)
	})
}

func (i *server) run(name string, args ...string) {
	i.site.Helper()
	if out, err := exec.Command(filepath.Join(binDir, name), args...).CombinedOutput(); err != nil {
		i.site.Fatalf("%s: %v: %s", name, err, out)
	}
}

func (i *server) start() {
	i.run("pg_ctl", "start", "-D", i.dir, "-l", i.dir+".log", "-o", "-h "+i.address)
	i.site.Cleanup(func() {
		_ = exec.Command(filepath.Join(binDir, "pg_ctl"), "stop", "-D", i.dir, "-m", "immediate").Run() // it may be stopped
	})
}

func (i *server) control(action string) { i.run("pg_ctl", action, "-D", i.dir) }

func (i *server) superuser() string {
	return fmt.Sprintf("host=%s port=%d user=postgres", i.address, i.site.Ports.Postgres)
}

func (i *server) sql(statements ...string) {
	i.site.Helper()
	conn := got(pgx.Connect(i.site.ctx, i.superuser()))(i.site.T)
	defer conn.Close(i.site.ctx)
	for _, statement := range statements {
		got(conn.Exec(i.site.ctx, statement))(i.site.T)
	}
}

func (i *server) attend(credentials *tls.Config) {
	listener := got(link.ListenUntil(i.site.ctx, "tcp", net.JoinHostPort(i.address, fmt.Sprint(i.site.Ports.Desk))))(i.site.T)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = i.Attend(i.site.ctx, conn, credentials, func() time.Duration { return patience }) }()
		}
	}()
}

func (i *server) hears() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return len(i.words)
}

func (i *server) post(term record.Term, leads, serving bool) {
	i.Post(Notice{
		Record: record.Version{Term: term}, Leads: leads, Serving: serving, Patience: patience, Peers: []string{i.site.a.address, i.site.b.address},
	})
}
