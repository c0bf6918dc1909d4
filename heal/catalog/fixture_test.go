package catalog

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/test/pgdata"
)

type (
	roles      = map[string]inside.Role
	databases  = map[string]inside.Database
	extensions = map[string]inside.Extension
	passwords  = map[string]string
)

// primary is a server that logs every statement, and asks all but the superuser for a password.
type primary struct {
	*scratch.Server
	t       *testing.T
	options scratch.Options
	major   int

	mu  sync.Mutex
	log bytes.Buffer
}

func (p *primary) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(line)
}

// eachEnd runs a test on the oldest and the newest version, between which the catalogs have changed.
func eachEnd(t *testing.T, test func(*primary)) {
	for _, major := range []int{pgdata.Oldest, pgdata.Newest} {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			bin := pgdata.Bin(t, major)
			p := &primary{t: t, major: major}
			p.options = scratch.Options{Bin: bin, Data: pgdata.Init(t, bin), Log: p, Settings: map[string]string{"fsync": "off", "log_statement": "all"}}
			p.start()
			test(p)
		})
	}
}

func (p *primary) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *primary) start() {
	var err error
	p.Server, err = scratch.Start(context.WithoutCancel(p.t.Context()), p.options)
	p.must(err)
	p.t.Cleanup(p.Kill)
	p.must(p.Ready(p.t.Context()))
	p.must(os.WriteFile(filepath.Join(p.Socket(), "pg_hba.conf"), []byte("local all postgres trust\nlocal all all scram-sha-256\n"), 0o600))
	p.sql("postgres", "select pg_reload_conf()")
	for strings.Contains(p.login("nobody", "", "postgres").Error(), "does not exist") {
		p.must(p.t.Context().Err())
	}
}

func (p *primary) address() Server { return Server{Socket: p.Socket(), Port: scratch.Port} }

// apply makes a pass whose problems must begin with those texts.
func (p *primary) apply(c inside.Contents, ring passwords, want ...string) {
	p.t.Helper()
	problems, err := Apply(p.t.Context(), p.address(), c, ring)
	p.must(err)
	if !slices.EqualFunc(problems, want, strings.HasPrefix) {
		p.t.Fatalf("the problems are\n%s\nand not\n%s", strings.Join(problems, "\n"), strings.Join(want, "\n"))
	}
}

// settle also makes a second pass, which must find nothing to write.
func (p *primary) settle(c inside.Contents, ring passwords) {
	p.t.Helper()
	p.apply(c, ring)
	const transactions = "select pg_snapshot_xmax(pg_current_snapshot())"
	before := p.ask("postgres", transactions)
	p.apply(c, ring)
	p.expect("postgres", transactions, before)
}

func (p *primary) connect(database string) *pgx.Conn {
	p.t.Helper()
	conn, err := p.Connect(p.t.Context(), database)
	p.must(err)
	return conn
}

func (p *primary) sql(database, sql string) {
	p.t.Helper()
	conn := p.connect(database)
	p.must(errors.Join(run(p.t.Context(), conn, sql), conn.Close(p.t.Context())))
}

// ask gives the rows, each as a row's text without its brackets, with spaces between them.
func (p *primary) ask(database, sql string) (answer string) {
	p.t.Helper()
	conn := p.connect(database)
	err := conn.QueryRow(p.t.Context(), "select coalesce(string_agg(trim(r::text, '()'), ' '), '') from ("+sql+") r").Scan(&answer)
	p.must(errors.Join(err, conn.Close(p.t.Context())))
	return answer
}

func (p *primary) expect(database, sql, want string) {
	p.t.Helper()
	if got := p.ask(database, sql); got != want {
		p.t.Errorf("%s\ngives %q, and not %q", sql, got, want)
	}
}

// psql runs SQL as a user of libpq would.
func (p *primary) psql(user, password, database, sql string) (string, error) {
	cmd := scratch.Command(p.t.Context(), p.options.Bin, "psql", "--no-psqlrc", "--no-password", "-Atc", sql)
	cmd.Env = append(cmd.Env, "PGHOST="+p.Socket(), "PGUSER="+user, "PGPASSWORD="+password, "PGDATABASE="+database)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", errors.New(string(output))
	}
	return strings.TrimSpace(string(output)), nil
}

func (p *primary) login(user, password, database string) error {
	_, err := p.psql(user, password, database, "select")
	return err
}

func (p *primary) refuses(user, password, database, why string) {
	p.t.Helper()
	if err := p.login(user, password, database); err == nil || !strings.Contains(err.Error(), why) {
		p.t.Errorf("the login of %q gives %v, and not %q", user, err, why)
	}
}
