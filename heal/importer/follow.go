package importer

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/policy/inside"
)

const (
	tick = 250 * time.Millisecond
	// A Service without endpoints refuses by ICMP, of which Linux sends one a second, and is silent to the rest.
	// Probes and the clone's own attempts stay below that together, or they would blind the watch.
	probeInterval  = 2 * time.Second
	reconnectDelay = "5s"
	vetInterval    = 5 * time.Second
	// caughtUp is a lag that is not worth a figure.
	caughtUp = 16 << 20
)

// stranded is what a standby logs when its source will never have the WAL that it needs.
var stranded = regexp.MustCompile(`has already been removed|can no longer (get changes from|access) replication slot|` +
	`forked off current database system timeline|is not in this server's history`)

// follower is a clone that streams from its source.
type follower struct {
	*job
	server   *scratch.Server
	conn     *pgx.Conn
	stranded atomic.Bool

	watch                    watch
	streamed, probed, vetted time.Time
	replayed                 record.LSN // at the last look
	// trouble is why the source could not be followed when it was last probed, and unfit why the clone cannot take over.
	trouble, unfit error
	lag            string
}

// follow streams until the cutover, unless the clone has to be started or made anew first.
func (j *job) follow(ctx context.Context) (stage, error) {
	f := &follower{job: j, streamed: time.Now()}
	log := listener(func(line []byte) {
		if stranded.Match(line) {
			f.stranded.Store(true)
		}
		if j.Log != nil {
			_, _ = j.Log.Write(line) // a lost line must not stop the import
		}
	})
	var err error
	f.server, err = j.start(ctx, scratch.Standby, log, map[string]string{
		"primary_conninfo":            j.source.libpq() + keyword("password", j.source.password),
		"primary_slot_name":           j.source.slot,
		"wal_retrieve_retry_interval": reconnectDelay,
		"wal_receiver_timeout":        "30s",
	})
	if err != nil {
		return cloned, err
	}
	defer f.server.Kill()
	if f.conn, err = f.enter(ctx); err != nil {
		return cloned, f.explain(err)
	}
	defer hangUp(f.conn)
	var checksums bool
	if err := f.conn.QueryRow(ctx, `select current_setting('data_checksums')::bool`).Scan(&checksums); err != nil {
		return cloned, err
	}
	if !checksums {
		return cloned, j.addChecksums(ctx, f.server)
	}
	for {
		if next, over, err := f.look(ctx); over || err != nil {
			return next, f.explain(err)
		}
		select {
		case <-ctx.Done():
			return cloned, context.Cause(ctx)
		case <-time.After(tick):
		}
	}
}

// explain prefers the reason why the server has exited to the broken session that showed it.
func (f *follower) explain(err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-f.server.Done():
		if exit := f.server.Wait(); exit != nil {
			return exit
		}
	case <-time.After(time.Second):
	}
	return err
}

// enter finds a way into the clone as a superuser, by way of a role that is known to be there.
func (f *follower) enter(ctx context.Context) (*pgx.Conn, error) {
	var failure error
	for _, database := range []string{"postgres", "template1"} {
		for _, user := range []string{f.source.user, inside.Superuser} {
			conn, err := connectAs(ctx, f.server, user, database, map[string]string{"search_path": "pg_catalog"})
			if failure = err; err != nil {
				continue
			}
			err = conn.QueryRow(ctx, `select rolname::text from pg_roles where rolsuper and rolcanlogin order by oid limit 1`).Scan(&f.state.Superuser)
			if hangUp(conn); err != nil {
				return nil, fmt.Errorf("find a superuser in the clone: %w", err)
			}
			f.state.Database = database
			return f.connect(ctx, f.server, database)
		}
	}
	return nil, fmt.Errorf("open the clone: %w", plain(failure))
}

// position is how far the clone has come.
type position struct {
	// Receiver is the process that streams, or zero.
	Receiver int32
	// Written is how far the source had come when it last sent something.
	Written, Received, Replayed record.LSN
	// Paused says that the source has raised a limit, which takes a restart.
	Paused bool
}

// look takes one look at the clone and the source, and says whether following is over.
func (f *follower) look(ctx context.Context) (next stage, over bool, err error) {
	rows, _ := f.conn.Query(ctx, `select coalesce(r.pid, 0), coalesce(r.latest_end_lsn - '0/0', 0)::bigint,
		coalesce(pg_last_wal_receive_lsn() - '0/0', 0)::bigint, (pg_last_wal_replay_lsn() - '0/0')::bigint, pg_is_wal_replay_paused()
		from (select) one left join pg_stat_wal_receiver r on r.status = 'streaming'`) // its error comes with the rows
	at, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[position])
	switch {
	case err != nil:
		return cloned, true, err
	case at.Paused:
		return cloned, true, f.server.Stop()
	case at.Receiver != 0 && f.state.Address != f.source.address:
		f.state.Address = f.source.address // the same server under another name
		return cloned, false, f.store(cloned)
	case at.Receiver != 0:
		f.watch.streaming(at, time.Now())
		f.trouble, f.probed, f.streamed = nil, time.Time{}, time.Now()
	case f.watch.unbroken && !f.watch.stopped, time.Since(f.probed) >= probeInterval:
		if afresh := f.probe(ctx); afresh {
			f.say("cloning again, since the source no longer has what this clone needs")
			return empty, true, nil
		}
	}
	if time.Since(f.vetted) >= vetInterval && (f.vetted.IsZero() || f.unfit != nil) {
		f.unfit, f.vetted = f.vet(ctx), time.Now()
	}
	return f.decide(ctx, at)
}

// probe asks a source that is not streaming why not, and says whether it takes a new clone to follow it.
func (f *follower) probe(ctx context.Context) (afresh bool) {
	ctx, cancel := context.WithTimeout(ctx, blindLimit)
	defer cancel()
	conn, err := f.source.replication(ctx)
	f.watch.probed(classify(err), time.Now())
	if f.trouble, f.probed = err, time.Now(); err != nil {
		return false
	}
	defer hangUp(conn)
	who, err := identify(ctx, conn)
	switch {
	case err != nil:
		f.trouble = plain(err)
	case who.standby:
		f.trouble = errStandby
	case who.systemID != f.state.SystemID:
		// Unless the spec has named another, this clone may be all that is left of the source.
		f.trouble = fmt.Errorf("%s now holds another database system than the one that was cloned", f.source.address)
		return f.state.Address != f.source.address
	default:
		f.trouble = f.source.keepSlot(ctx, conn)
		return f.stranded.Load()
	}
	return false
}

// decide takes over if that is asked for and proven safe, and otherwise says how things stand.
func (f *follower) decide(ctx context.Context, at position) (next stage, over bool, err error) {
	ordered := f.Cutover != nil && f.Cutover()
	final := false
	if at.Receiver == 0 && f.watch.gone() {
		if final, err = f.endsInShutdown(ctx, at); err != nil {
			return cloned, true, err
		}
	}
	switch {
	case f.unfit != nil:
		f.say("following, but no cutover is possible: %v", f.unfit)
	case final && ordered && f.watch.settled(time.Now()):
		if f.unfit, f.vetted = f.vet(ctx), time.Now(); f.unfit == nil {
			f.say("taking over")
			return complete, true, f.server.Stop()
		}
	case final && ordered:
		f.say("the cutover makes sure that the source stays down")
	case final:
		f.say("the source has shut down and all its WAL is here; waiting for a cutover")
	case at.Receiver != 0 && ordered:
		f.say("following %s, %s; the cutover waits for the source to shut down", f.source.address, f.behind(at))
	case at.Receiver != 0:
		f.say("following %s, %s", f.source.address, f.behind(at))
	case f.watch.unbroken && (!f.watch.gone() || at.Replayed > f.replayed):
		// Either soon ends in something that is worth saying.
	case f.trouble != nil && ordered:
		f.say("the cutover waits for proof that no commit is missing: start the source, let this follow it, and shut it down cleanly (%v)", f.trouble)
	case f.trouble != nil:
		f.say("not following: %v", f.trouble)
	case time.Since(f.streamed) > blindLimit && strings.HasPrefix(f.server.Fatal(), "could not"):
		f.say("not following: %s", f.server.Fatal())
	}
	f.replayed = at.Replayed
	return cloned, false, nil
}

// behind is the lag in few enough words that a steady load keeps them the same.
func (f *follower) behind(at position) string {
	lag := int64(max(at.Written, at.Received)) - int64(at.Replayed)
	switch {
	case lag < caughtUp, f.lag == "caught up" && lag < 4*caughtUp:
		f.lag = "caught up"
	default:
		bound := int64(100)
		for bound <= lag/1e6 {
			bound *= 10
		}
		if f.lag = fmt.Sprintf("less than %d MB behind", bound); bound >= 1000 {
			f.lag = fmt.Sprintf("less than %d GB behind", bound/1000)
		}
	}
	return f.lag
}
