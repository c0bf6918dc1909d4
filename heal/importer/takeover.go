package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/catalog"
	"github.com/pgkeel/pgkeel/heal/pgfile"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/origin"
)

func segmentSize(control pgfile.Control) int {
	size, _ := strconv.Atoi(control["Bytes per WAL segment"]) // pg_controldata prints a number
	return size
}

// promote ends recovery, and stops cleanly.
func (j *job) promote(ctx context.Context) error {
	j.say("taking over")
	server, err := j.start(ctx, scratch.Primary, j.Log, nil)
	if err != nil {
		return err
	}
	defer server.Kill()
	if err := server.Ready(ctx); err != nil {
		return err
	}
	return server.Stop()
}

// resize starts the WAL anew, further on, in segments of the size that pgkeel runs with.
func (j *job) resize(ctx context.Context) error {
	return run(j.command(ctx, "pg_resetwal", "--wal-segsize", strconv.Itoa(wal.SegmentSize>>20), "--pgdata", j.Data))
}

// adopt gives the data what pgkeel needs in it, and rids it of what its old operator did.
func (j *job) adopt(ctx context.Context) error {
	server, err := j.start(ctx, scratch.Primary, j.Log, nil)
	if err != nil {
		return err
	}
	defer server.Kill()
	if err := j.makeHome(ctx, server); err != nil {
		return err
	}
	if err := catalog.Adopt(ctx, catalog.Server{Socket: server.Socket(), Port: scratch.Port}); err != nil {
		return err
	}
	if err := j.review(ctx, server); err != nil {
		return err
	}
	if err := server.Stop(); err != nil {
		return err
	}
	control, err := scratch.ReadControl(ctx, j.Bin, j.Data)
	if err != nil {
		return err
	}
	timeline, err := strconv.ParseUint(control["Latest checkpoint's TimeLineID"], 10, 32)
	if err != nil {
		return err
	}
	j.state.SystemID, j.state.Timeline = control["Database system identifier"], record.Term(timeline)
	return j.shed()
}

// makeHome makes sure of the superuser and the database as which and into which the agent logs in.
func (j *job) makeHome(ctx context.Context, server *scratch.Server) error {
	conn, err := j.connect(ctx, server, j.state.Database)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	var statements []string
	if major(conn.PgConn()) >= databaseVersions {
		// No index depends on these, and each session would be warned of them.
		statements = append(statements, `update pg_database set datcollversion = pg_database_collation_actual_version(oid)
			where `+connectable+` and datcollversion is distinct from pg_database_collation_actual_version(oid)`)
	}
	missing, err := column(ctx, conn, `select 'create role `+inside.Superuser+`' where to_regrole('`+inside.Superuser+`') is null
		union all select 'create database postgres template template0' where not exists (select from pg_database where datname = 'postgres')`)
	if err != nil {
		return err
	}
	statements = append(append(statements, missing...),
		"alter role "+inside.Superuser+" superuser login replication", "alter database postgres allow_connections true")
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// review notes what will not work as it did on the source.
func (j *job) review(ctx context.Context, server *scratch.Server) error {
	physical := j.Source.Method == origin.Physical
	if physical {
		j.note("the source still has the slot %s: drop it if you start the source again", j.source.slot)
	}
	conn, err := j.connect(ctx, server, j.state.Database)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	for _, check := range []struct{ question, note string }{
		{`select rolname::text from pg_authid where rolcanlogin and rolpassword like 'md5%'`,
			"the roles %s have MD5 passwords: set them anew, or add an hba rule with the method md5"},
		{`select gid from pg_prepared_xacts`, "the transactions %s are prepared: max_prepared_transactions must allow for them"},
		{`select distinct datname::text from pg_db_role_setting join pg_database d on d.oid = setdatabase
			where setrole = 0 and 'default_transaction_read_only=on' = any(setconfig)`,
			"the databases %s are read-only by default, as on the source: reset default_transaction_read_only"},
		{`select subname::text from pg_subscription where not subenabled`, "the subscriptions %s are disabled"},
	} {
		found, err := column(ctx, conn, check.question+" order by 1")
		if err != nil {
			return err
		}
		if len(found) > 0 {
			j.note(check.note, some(found))
		}
	}
	if !physical {
		return nil
	}
	return j.inEach(ctx, server, func(database string, conn *pgx.Conn) error {
		unlogged, err := column(ctx, conn, `select oid::regclass::text from pg_class where relpersistence = 'u' and relkind = 'r' order by 1`)
		if len(unlogged) > 0 {
			j.note("the unlogged tables %s of database %q are empty, as after any failover", some(unlogged), database)
		}
		return err
	})
}

// leftover matches the configuration, keys, signals and logs that operators keep in a data directory. What else is
// there may be an extension's.
var leftover = regexp.MustCompile(`\.conf($|\.)|\.(signal|crt|done|pid|opts|log)$|^(conf\.d|log|pg_log|server\.key|current_logfiles|` +
	`backup_label\.old|backup_manifest|promote|patroni\..*|cnpg_.*|\.check-empty-wal-archive)$`)

func (j *job) shed() error {
	entries, err := os.ReadDir(j.Data)
	for _, entry := range entries {
		if leftover.MatchString(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(j.Data, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	// A history file of a timeline that the source gave up would lure a standby onto it.
	log := wal.Dir(j.walDir())
	history, err := log.History(j.state.Timeline)
	if err != nil {
		return fmt.Errorf("read the source's timeline history: %w", err)
	}
	_, err = log.Aim(history)
	return err
}
