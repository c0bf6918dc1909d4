package postgres

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

// The steps of a failover, in the order in which the agents take them, against what each version really does.
func TestFailover(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		all := nodes(t, major, 3)
		a, b, c := all[0], all[1], all[2]
		a.start(Primary, alone)
		b.clone(a, 1)
		c.clone(a, 1)
		quorum := &Quorum{Count: 1, Standbys: []string{b.name(1), c.name(1)}}
		must(t, a.Reload(Config{Quorum: quorum}))
		must(t, a.Tighten(a.ctx(), quorum, true, patience))
		must(t, a.Commit(a.ctx(), quorum))
		a.sql("create table public.t as select 1 as n")

		// c falls behind, and b acknowledges what it does not replay.
		must(t, c.CutOff(c.ctx(), Config{}))
		b.await("select to_regclass('public.t') is not null")
		startup := got(b.auxiliaries("startup"))(t)[0]
		must(t, syscall.Kill(startup, syscall.SIGSTOP))
		a.sql("insert into public.t select generate_series(2, 1000)")
		acknowledged := got(record.ParseLSN(a.value("pg_current_wal_flush_lsn()")))(t)
		b.await("pg_last_wal_receive_lsn() >= '" + acknowledged.String() + "'")

		// The fence holds although the startup process has not read the configuration, and will try the old primary again.
		must(t, b.CutOff(b.ctx(), b.behind(a, 1)))
		fenced := b.end()
		if fenced.LSN < acknowledged || fenced.Compare(c.end()) <= 0 {
			t.Fatalf("b ends at %s and c at %s, after a commit at %s", fenced, c.end(), acknowledged)
		}
		must(t, b.write(configFile, b.settings(b.behind(a, 1), nil)))
		must(t, syscall.Kill(startup, syscall.SIGCONT))
		doomed, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
		defer cancel()
		if err := a.Session().exec(doomed, "insert into public.t values (-1)"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a commit behind the fence ended with %v", err)
		}
		if b.end() != fenced {
			t.Fatalf("b went on from %s to %s behind the fence", fenced, b.end())
		}
		a.crash()

		const term = 5
		quorum = &Quorum{Count: 2, Standbys: []string{a.name(term), c.name(term)}}
		must(t, b.Reload(Config{Quorum: quorum}))
		history := got(b.Promote(1, term))(t)
		if len(history.Forks) != 1 || history.Forks[0] != fenced || b.end().Timeline != term {
			t.Fatalf("promoted at %s to %+v, and now at %s", fenced, history, b.end())
		}
		if !history.Contains(c.end()) || history.Contains(a.end()) {
			t.Fatalf("%+v should contain %s and not %s", history, c.end(), a.end())
		}

		if got(c.WAL().Aim(history))(t) {
			t.Error("c had no history file to drop")
		}
		must(t, c.Reload(c.behind(b, term)))
		b.sql("checkpoint")
		rejoin := a.behind(b, term)
		must(t, a.Reach(a.ctx(), *rejoin.Upstream, true))
		must(t, a.Rewind(a.ctx(), *rejoin.Upstream, rejoin))
		got(a.WAL().Aim(history))(t)
		a.start(Standby, rejoin)
		must(t, b.Commit(b.ctx(), quorum))
		for _, n := range all {
			n.await("select count(*) = 1000 and min(n) = 1 from public.t")
		}
	})
}

// A standby was pointed at a primary that died before it sent anything, and is promoted itself.
func TestPromotionPastAnAbandonedTimeline(t *testing.T) {
	all := nodes(t, newest, 2)
	a, b := all[0], all[1]
	a.start(Primary, alone)
	b.clone(a, 1)
	a.crash()
	b.crash()
	end := b.end()
	got(b.WAL().Aim(record.History{Timeline: 3, Forks: []record.Position{{Timeline: 1, LSN: end.LSN + 4096}}}))(t)
	if still, newest, err := b.WAL().End(); still != end || newest != 3 || err != nil {
		t.Fatalf("with a history file and no record: %s, newest %d, %v", still, newest, err)
	}
	if !got(b.WAL().Aim(record.History{Timeline: 1}))(t) {
		t.Error("dropping the history file was not reported")
	}
	b.Server = got(b.Start(b.ctx(), Standby, alone))(t)
	if history := got(b.Promote(1, 4))(t); len(history.Forks) != 1 || history.Forks[0] != end {
		t.Fatalf("promoted at %s to %+v", end, history)
	}
}

// A standby that has WAL beyond the fork on disk, and has not replayed it, must be rewound all the same.
func TestRewindOfAStandby(t *testing.T) {
	all := nodes(t, oldest, 3)
	a, b, c := all[0], all[1], all[2]
	a.start(Primary, alone)
	a.sql("create table public.t as select 1 as n")
	b.clone(a, 1)
	c.clone(a, 1)
	b.await("pg_last_wal_receive_lsn() >= '" + a.value("pg_current_wal_flush_lsn()") + "'")
	must(t, b.CutOff(b.ctx(), alone))
	c.sql("select pg_wal_replay_pause()")
	a.sql("insert into public.t values (2)")
	c.await("pg_last_wal_receive_lsn() >= '" + a.value("pg_current_wal_flush_lsn()") + "'")
	a.crash()
	c.crash()

	history := got(b.Promote(1, 2))(t)
	b.sql("insert into public.t values (3)")
	b.sql("checkpoint")
	rejoin := c.behind(b, 2)
	must(t, c.Rewind(c.ctx(), *rejoin.Upstream, rejoin))
	got(c.WAL().Aim(history))(t)
	c.start(Standby, rejoin)
	c.await("select array_agg(n order by n) = '{1,3}' from public.t")
}

func TestALongQueryDoesNotHoldUpAPromotion(t *testing.T) {
	all := nodes(t, newest, 2)
	a, b := all[0], all[1]
	a.start(Primary, alone)
	a.sql("create table public.t as select 1 as n")
	b.clone(a, 1)
	must(t, b.Reload(Config{Upstream: b.behind(a, 1).Upstream, Parameters: map[string]string{"max_standby_streaming_delay": "-1"}}))
	query := b.Session()
	defer query.Close()
	must(t, query.exec(b.ctx(), "set application_name = report"))
	must(t, query.exec(b.ctx(), "begin"))
	must(t, query.exec(b.ctx(), "select from public.t"))
	a.sql("drop table public.t")
	b.await("select wait_event_type = 'Lock' from pg_stat_activity where backend_type = 'startup'")

	got(b.Promote(1, 2))(t)
	if b.value("to_regclass('public.t') is null") != "true" {
		t.Error("the promotion did not replay all its WAL")
	}
}

func TestNothingOutlivesAKilledPostmaster(t *testing.T) {
	a := nodes(t, newest, 1)[0]
	a.start(Primary, alone)
	left := got(children(a.postmaster.Pid))(t)
	must(t, syscall.Kill(left[0].pid, syscall.SIGSTOP)) // as a busy backend, it does not notice
	must(t, a.postmaster.Kill())
	a.Wait()
	if a.Asked() {
		t.Error("the death counts as asked for")
	}
	a.start(Primary, alone)
}
