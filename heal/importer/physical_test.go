package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/origin"
	"github.com/pgkeel/pgkeel/test/pgdata"
)

const (
	following = "caught up"
	unproven  = "the cutover waits for proof"
)

func TestACutoverUnderWritesLosesNothing(t *testing.T) {
	for major, founder := range map[int]string{pgdata.Oldest: "admin", pgdata.Newest: "postgres"} {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			e := newElsewhere(t, major, founder)
			// It has been through a failover, and lacks the database that pgkeel logs in to.
			e.stop(syscall.SIGINT)
			must(t, os.WriteFile(filepath.Join(e.data, "standby.signal"), nil, 0o600))
			e.start()
			e.sql("shop", "select pg_promote()", "create unlogged table cache ()", "drop database postgres", "select pg_create_physical_replication_slot('old')")
			acknowledged := e.write()

			m := e.move(origin.Physical, major)
			pair, err := e.authority.Issue("streamer", nil, time.Now())
			must(t, err)
			m.Source.User, m.Keys.Password, m.Keys.Cert, m.Keys.Key = "streamer", "", string(pair.Cert), string(pair.Key)
			m.start()
			m.await(following)
			m.kill()
			m.cutover.Store(true)
			m.start()
			m.await("caught up; the cutover waits for the source to shut down")
			if strings.Contains(m.told(), "cloning") {
				t.Error("it cloned again")
			}
			systemID := e.ask("shop", "select system_identifier from pg_control_system()")
			e.stop(syscall.SIGINT)

			d := m.finish()
			d.expect("shop", fmt.Sprint("select count(*) from ledger where n <= ", acknowledged()), fmt.Sprint(acknowledged()))
			if m.result.SystemID != systemID || m.result.Timeline != 2 || !m.noted(`"public.cache"`) || !m.noted(Slot(m.Cluster)) {
				t.Errorf("the result is %+v", m.result)
			}
		})
	}
}

func TestACutoverWaitsForProof(t *testing.T) {
	e := newElsewhere(t, pgdata.Newest, "postgres")
	m := e.move(origin.Physical, pgdata.Newest)
	m.start()
	m.await(following)
	m.cutover.Store(true)

	t.Log("a crash, right after a checkpoint")
	e.sql("shop", "insert into ledger values (1)", "checkpoint")
	e.stop(syscall.SIGQUIT)
	m.await(unproven)

	t.Log("a clean stop, and then a life that nobody watched")
	m.cutover.Store(false)
	e.start("-c", "max_connections=120")
	m.await(following)
	eventually(t, func() string { return "the raised limit to be replayed" }, func() bool {
		return e.ask("shop", "select replay_lsn = pg_current_wal_lsn() from pg_stat_replication where state = 'streaming'") == "t"
	})
	e.stopWatched(m)
	m.kill()
	e.start()
	e.sql("shop", "insert into ledger values (2)")
	e.stop(syscall.SIGINT)
	m.cutover.Store(true)
	m.start()
	m.await(unproven)

	t.Log("a clean stop, and then a life in which it could not be followed")
	m.cutover.Store(false)
	e.start()
	m.await(following)
	e.stopWatched(m)
	e.start("-c", "ssl=off")
	e.sql("shop", "insert into ledger values (3)")
	m.await("not following")
	e.stop(syscall.SIGINT)
	m.cutover.Store(true)
	m.await("connection refused")
	m.await(unproven)

	e.start()
	m.await(following)
	e.stop(syscall.SIGINT)
	m.finish().expect("shop", "select n from ledger order by 1", "1 2 3")
}

// stopWatched shuts the source down, and waits until the import has its proof.
func (e *elsewhere) stopWatched(m *move) {
	e.t.Helper()
	m.await(following)
	e.stop(syscall.SIGINT)
	m.await("all its WAL is here")
}

func TestACloneThatCannotFollowIsMadeAgain(t *testing.T) {
	e := newElsewhere(t, pgdata.Newest, "postgres")
	m := e.move(origin.Physical, pgdata.Newest)
	m.start()
	m.await(following)
	m.kill()
	eventually(t, func() string { return "the slot to be free" }, func() bool {
		return e.ask("shop", "select 1 from pg_replication_slots where active") == ""
	})
	e.sql("shop", "select pg_drop_replication_slot(slot_name) from pg_replication_slots")
	for n := range 3 {
		e.sql("shop", fmt.Sprint("insert into ledger values (", n, ")"), "select pg_switch_wal()", "checkpoint")
	}
	m.cutover.Store(true)
	m.start()
	m.await(following)
	e.stop(syscall.SIGINT)
	m.finish().expect("shop", "select count(*) from ledger", "3")
}

func TestWhatCannotBeClonedIsRefused(t *testing.T) {
	e := newElsewhere(t, pgdata.Newest, "postgres")
	e.move(origin.Physical, pgdata.Newest-1).refused("the source is PostgreSQL 18 and the image has 17")

	m := e.move(origin.Physical, pgdata.Newest)
	m.Keys.Password = "guess"
	m.refused("password authentication failed")
	m.Keys.Password, m.Source.Host = password, "127.0.0.1"
	m.refused("cannot validate certificate for 127.0.0.1")
	m.Source.Host = "localhost"

	e.sql("postgres", "create tablespace far location '"+pgdata.Dir(t)+"'")
	m.refused("the source has tablespaces")
	e.sql("postgres", "alter role streamer password 'sesame'", "revoke connect on database postgres from public")
	pair, err := e.authority.Issue("streamer", nil, time.Now())
	must(t, err)
	m.Source.User, m.Keys.Cert, m.Keys.Key = "streamer", string(pair.Cert), string(pair.Key)
	m.refused("the source has tablespaces")
	e.expect("postgres", "select slot_name from pg_replication_slots", "")
	e.sql("postgres", "drop tablespace far")

	// As if its C library were another, which matters only once an index sorts by it.
	e.sql("shop", "update pg_database set datcollversion = '2.17' where datname = 'shop'")
	m.cutover.Store(true)
	m.start()
	m.await(following)
	e.sql("shop", "create table words (w text primary key)")
	e.stop(syscall.SIGINT)
	m.await(`no cutover is possible: database "shop": its indexes were built with version 2.17 of the collation "default"`)
	e.start()
	e.sql("shop", "drop table words")
	m.await(following)
	e.stop(syscall.SIGINT)
	m.finish().expect("shop", "select datcollversion is null from pg_database where datname = 'shop'", "t")
}

func TestTheWatchBreaksOnALongSilence(t *testing.T) {
	for silence, gone := range map[time.Duration]bool{blindLimit / 2: true, 2 * blindLimit: false} {
		var w watch
		now := time.Now()
		w.streaming(position{Receiver: 1}, now)
		w.probed(silent, now.Add(silence))
		if w.probed(absent, now.Add(silence+time.Second)); w.gone() != gone {
			t.Errorf("after %v of silence, gone is %t", silence, w.gone())
		}
	}
}

func TestTheWatchBreaksWhenAStoppedSourceIsLeavingAgain(t *testing.T) {
	for between, gone := range map[sign]bool{absent: true, silent: true, leaving: false, running: false} {
		var w watch
		now := time.Now()
		w.streaming(position{Receiver: 1}, now)
		for _, s := range []sign{leaving, absent, between, absent} {
			now = now.Add(time.Second)
			w.probed(s, now)
		}
		if settled := w.settled(now.Add(settleTime - time.Nanosecond)); w.gone() != gone || settled != (between == absent) {
			t.Errorf("with the sign %d between two absences, gone is %t and settled %t", between, w.gone(), settled)
		}
	}
}
