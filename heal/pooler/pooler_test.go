package pooler

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// load writes through the pooler: on standing connections, on ones that are mostly idle, and on a new one each time.
type load struct {
	site    *site
	commits atomic.Int64
	stopped atomic.Bool
	clients sync.WaitGroup
}

func (s *site) load() *load {
	got(s.client().Exec(s.ctx, "create table ledger (n int)"))(s.T)
	l := &load{site: s}
	for n := range 8 {
		l.clients.Go(func() {
			for !l.stopped.Load() {
				if err := l.visit(n%4 == 0, time.Duration(n/4)*30*time.Millisecond); err != nil {
					s.Errorf("client %d: %v", n, err)
					return
				}
			}
		})
	}
	s.Cleanup(l.stop)
	l.advance()
	return l
}

func (l *load) visit(once bool, rest time.Duration) error {
	ctx := l.site.ctx
	conn, err := l.site.dial()
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for again := true; again; again = !once && !l.stopped.Load() {
		err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "insert into ledger select 1 from pg_sleep(0.01)")
			return err
		})
		if err != nil {
			return err
		}
		l.commits.Add(1)
		time.Sleep(rest)
	}
	return nil
}

func (l *load) advance() {
	from := l.commits.Load()
	eventually(l.site.T, "commits go on", func() error {
		if l.commits.Load() < from+40 && !l.site.Failed() {
			return errors.New("they do not")
		}
		return nil
	})
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

// pause waits for the pooler's word however slow the machine is.
func (i *server) pause() {
	eventually(i.site.T, "the pooler pauses", func() error {
		i.Pause(i.site.ctx)
		if busy, _ := i.busy(i.pausing()); busy > 0 {
			return errors.New("it is busy")
		}
		return nil
	})
}

func (i *server) pausing() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.notice.Pause
}

func TestClientsSeeNoErrorOverRestartsAndASwitchover(t *testing.T) {
	s := newSite(t, nil)
	l := s.load()
	for range 3 {
		s.a.pause()
		s.a.control("stop")
		s.a.post(1, true, false)
		s.a.start()
		s.a.post(1, true, true)
		l.advance()
	}
	s.a.pause()
	s.a.post(1, true, false)
	s.a.post(1, true, true) // called off
	l.advance()

	eventually(t, "the standby streams", func() error {
		conn := got(pgx.Connect(s.ctx, s.a.superuser()))(t)
		defer conn.Close(s.ctx)
		return conn.QueryRow(s.ctx, "select 1 from pg_stat_replication where state = 'streaming'").Scan(new(int))
	})
	s.a.pause()
	s.a.control("stop")
	s.b.post(2, false, false)
	s.b.control("promote")
	s.b.post(2, true, true)
	l.advance()
	l.stop()

	var rows int64
	must(t, s.client().QueryRow(s.ctx, "select count(*) from ledger").Scan(&rows))
	if rows != l.commits.Load() {
		t.Errorf("the new primary has %d rows of %d commits", rows, l.commits.Load())
	}
	s.shows("CONFIG", map[string]string{"key": lifetime, "value": defaults[lifetime]})
}

func TestALaterTermCutsThePrimaryOffAndKeepsWhoWaits(t *testing.T) {
	s := newSite(t, map[string]string{"default_pool_size": "1"})
	stuck, waiting, idle := s.client(), s.client(), s.client()
	got(stuck.Exec(s.ctx, "begin"))(t)
	cut, served := make(chan error), make(chan string)
	go func() {
		_, err := stuck.Exec(s.ctx, "select pg_sleep(1000)")
		cut <- err
	}()
	go func() {
		address, err := s.whereIs(waiting)
		served <- fmt.Sprint(address, " ", err)
	}()
	s.shows("POOLS", map[string]string{"user": role, "cl_waiting": "1"})

	s.b.post(2, false, true) // the old primary runs on, and still says that it leads
	if err := <-cut; err == nil || s.ctx.Err() != nil {
		t.Fatalf("the query on the old primary ended with %v", err)
	}
	s.b.control("promote")
	s.b.post(2, true, true)
	if result := <-served; result != s.b.address+" <nil>" {
		t.Errorf("the client that waited got %s", result)
	}
	if address := got(s.whereIs(idle))(t); address != s.b.address {
		t.Errorf("the idle client reached %s", address)
	}
}

func TestALongTransactionDoesNotHoldThePrimary(t *testing.T) {
	s := newSite(t, nil)
	slow := s.client()
	got(slow.Exec(s.ctx, "begin"))(t)
	s.a.Pause(s.ctx)
	if busy, _ := s.a.busy(s.a.pausing()); busy != 1 || s.ctx.Err() != nil {
		t.Fatalf("%d poolers are busy, error %v", busy, s.ctx.Err())
	}

	if busy, _ := s.b.busy("any"); busy != 0 {
		t.Error("a standby would wait for the pooler before it stops")
	}

	// A request to cancel passes the closed gate.
	ended := make(chan error)
	go func() {
		_, err := slow.Exec(s.ctx, "select pg_sleep(1000)")
		ended <- err
	}()
	eventually(t, "the query is cancelled", func() error {
		must(t, slow.PgConn().CancelRequest(s.ctx))
		select {
		case err := <-ended:
			if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != "57014" {
				t.Fatalf("the query ended with %v", err)
			}
			return nil
		case <-time.After(200 * time.Millisecond):
			return errors.New("it runs")
		}
	})
	got(slow.Exec(s.ctx, "rollback"))(t)

	// Nobody ends this pause, so it lapses.
	if address := got(s.whereIs(s.client()))(t); address != s.a.address {
		t.Errorf("the client reached %s", address)
	}
}

func TestLogins(t *testing.T) {
	s := newSite(t, nil)
	for want, change := range map[string]func(*pgx.ConnConfig){
		"authentication failed": func(c *pgx.ConnConfig) { c.Password = "wrong" },
		"SSL required":          func(c *pgx.ConnConfig) { c.TLSConfig = nil },
		"does not exist":        func(c *pgx.ConnConfig) { c.Database = "missing" },
		"SASL":                  func(c *pgx.ConnConfig) { c.User, c.Password = names.PoolerRole, "" },
		"FATAL":                 func(c *pgx.ConnConfig) { c.User, c.Database = "pgbouncer", "pgbouncer" },
	} {
		if _, err := s.dial(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a word of %q", err, want)
		}
	}
	var encrypted bool
	must(t, s.client().QueryRow(s.ctx, "select ssl from pg_stat_ssl where pid = pg_backend_pid()").Scan(&encrypted))
	if !encrypted {
		t.Error("the connection to PostgreSQL has no TLS")
	}

	// A refusal that lasts reaches the client.
	must(t, os.WriteFile(filepath.Join(s.a.dir, "pg_hba.conf"), []byte("hostssl template1 all all reject\n"+openHBA), 0o600))
	s.a.control("reload")
	eventually(t, "pg_hba.conf refuses", func() error {
		conn, err := s.dial(func(c *pgx.ConnConfig) { c.Database = "template1" })
		if err == nil {
			t.Fatal(errors.Join(errors.New("the client got in"), conn.Close(s.ctx)))
		}
		if !strings.Contains(err.Error(), "pg_hba.conf rejects") {
			return err
		}
		return nil
	})
}

func TestChangesNeedNoRestart(t *testing.T) {
	s := newSite(t, map[string]string{"min_pool_size": "1"})
	standing := s.client()
	l := s.load()

	// The first is newer than PgBouncer 1.18, and the last would end a quoted value.
	reset := "select 'a''b' -- ; #"
	s.settle(map[string]string{"transaction_timeout": "600", "default_pool_size": "7", "server_reset_query": reset})
	s.shows("CONFIG", map[string]string{"key": "min_pool_size", "value": "0"})
	s.shows("CONFIG", map[string]string{"key": "default_pool_size", "value": "7"})
	s.shows("CONFIG", map[string]string{"key": "server_reset_query", "value": reset})

	shows := func(pair pki.Pair) {
		block, _ := pem.Decode(pair.Cert)
		eventually(t, "the new certificate is shown", func() error {
			conn := got(s.dial())(t)
			defer conn.Close(s.ctx)
			if !slices.Equal(conn.PgConn().Conn().(*tls.Conn).ConnectionState().PeerCertificates[0].Raw, block.Bytes) {
				return errors.New("it is not")
			}
			return nil
		})
	}
	shows(s.mount(s.authority.Cert, "first"))
	l.advance()
	l.stop()

	shows(s.mount(s.authority.Cert, `sec"ond`))
	s.a.sql(`alter role pgkeel_pooler password 'sec"ond'`, `alter role "o'dd ""role""" password 'rotated'`)
	s.a.pause() // every connection has to be made anew
	s.a.post(2, true, true)
	if _, err := s.dial(); err == nil {
		t.Error("the old password still works")
	}
	rotated := got(s.dial(func(c *pgx.ConnConfig) { c.Password = "rotated" }))(t)
	defer rotated.Close(s.ctx)
	got(s.whereIs(rotated))(t)
	got(s.whereIs(standing))(t)
}

func TestTerminationLetsClientsFinish(t *testing.T) {
	s := newSite(t, nil)
	client := s.client()
	got(client.Exec(s.ctx, "begin"))(t)
	s.terminate()
	eventually(t, "the pooler is unready", func() error {
		if s.probe() == nil {
			return errors.New("it is ready")
		}
		return nil
	})
	got(client.Exec(s.ctx, "select pg_sleep(4); commit"))(t)
	got(s.whereIs(client))(t)
	must(t, client.Close(s.ctx))
	must(t, <-s.ended)
	if _, err := s.dial(); err == nil {
		t.Error("PgBouncer still runs")
	}
}

func TestTheRelayVerifiesThePrimary(t *testing.T) {
	s := newSite(t, nil)
	p := &pooler{Options: s.Options}
	r := &relay{port: s.Ports.Postgres, verify: p.verifying.Load}
	send := func() error {
		must(t, p.read())
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		_, err := r.send(ctx, primary{address: s.a.address}, []byte{0})
		return err
	}
	must(t, send())
	p.Cluster.Name = "cart"
	if _, refused := errors.AsType[*tls.CertificateVerificationError](send()); !refused {
		t.Error("another cluster's name was taken")
	}
	p.Cluster = cluster
	s.mount(got(pki.NewAuthority("other", time.Now()))(t).Cert, "first")
	if _, refused := errors.AsType[*tls.CertificateVerificationError](send()); !refused {
		t.Error("another authority's certificate was taken")
	}
}

func TestTheRelayOutwaitsAPrimaryThatIsNotOpenYet(t *testing.T) {
	s := newSite(t, nil)
	p := &pooler{Options: s.Options}
	must(t, p.read())
	r := &relay{gate: newGate(), port: s.Ports.Postgres, verify: p.verifying.Load, grace: patience}
	r.gate.steer(course{primary: primary{s.a.address, 1}, open: true})
	hba := filepath.Join(s.a.dir, "pg_hba.conf")
	must(t, os.WriteFile(hba, []byte(closedHBA), 0o600))
	s.a.control("stop")

	startup := pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": role}}
	greeting, answered := got(startup.Encode(nil))(t), make(chan string)
	go func() {
		session, err := r.await(s.ctx, greeting)
		if err != nil {
			answered <- err.Error()
			return
		}
		session.close()
		answered <- string(session.answer)
	}()
	s.a.start()
	eventually(t, "the server refuses", func() error {
		if log := got(os.ReadFile(s.a.dir + ".log"))(t); !strings.Contains(string(log), "no pg_hba.conf entry") {
			return errors.New("it has not")
		}
		return nil
	})
	must(t, os.WriteFile(hba, []byte(openHBA), 0o600))
	s.a.control("reload")
	if answer := <-answered; !strings.Contains(answer, "SCRAM-SHA-256") {
		t.Errorf("the answer is %q", answer)
	}
}

func TestPlot(t *testing.T) {
	says := func(term record.Term, leads, serving bool, at int64) *instance {
		return &instance{notice: &Notice{Record: record.Version{Term: term}, Leads: leads, Serving: serving}, at: time.Unix(at, 0)}
	}
	for name, c := range map[string]struct {
		a, b *instance
		want course
	}{
		"a primary":                {says(3, true, true, 1), says(3, false, true, 2), course{primary: primary{"a", 3}, open: true}},
		"a standby that lags":      {says(3, true, true, 1), says(2, true, true, 2), course{primary: primary{"a", 3}, open: true}},
		"a promotion under way":    {says(3, true, true, 2), says(4, true, false, 1), course{primary: primary{"b", 4}}},
		"an open term":             {says(3, true, true, 2), says(4, false, true, 1), course{}},
		"a silent primary":         {&instance{}, says(3, false, true, 1), course{}},
		"a primary that has moved": {says(3, true, true, 1), says(3, true, true, 2), course{primary: primary{"b", 3}, open: true}},
	} {
		if got := plot(map[string]*instance{"a": c.a, "b": c.b}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
