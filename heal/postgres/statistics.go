package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Statistic is one figure from PostgreSQL's statistics views.
type Statistic struct {
	// Name ends in _total if the figure only grows.
	Name, Help string
	// Label says what Subject is, where the figure is one of several: "database".
	Label, Subject string
	Value          float64
}

// view is one query. Its rows are told apart by a label, unless there is only one.
type view struct {
	label, subject, from string
	// since and before bound the major versions that have it.
	since, before int
	columns       []column
}

type column struct{ name, sql, help string }

// walEnd is how far the server has written or replayed.
const walEnd = `(case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end)`

// listedDatabases bounds the series of a server with very many databases.
const listedDatabases = `(select oid from pg_database where datallowconn and not datistemplate order by oid limit 200)`

var views = []view{
	{columns: []column{
		{"version_number", "current_setting('server_version_num')", "The version, such as 180001."},
		{"start_timestamp_seconds", "extract(epoch from pg_postmaster_start_time())", "When the server started."},
		{"max_connections", "current_setting('max_connections')", "The most connections that it takes."},
		{"wal_position_bytes_total", walEnd + " - '0/0'", "How far it has written or replayed the WAL."},
		{"transaction_id_age", "(select max(age(datfrozenxid)) from pg_database)", "The age of the oldest unfrozen transaction ID."},
		{"multixact_id_age", "(select max(mxid_age(datminmxid)) from pg_database)", "The age of the oldest multixact ID."},
	}},
	{
		label: "state", subject: "s.state",
		from: `(values ('active'), ('idle'), ('idle in transaction')) s (state) left join pg_stat_activity a
			on a.backend_type = 'client backend' and s.state = replace(a.state, ' (aborted)', '') group by s.state`,
		columns: []column{{"connections", "count(a.pid)", "Connections of clients."}},
	},
	{from: "pg_stat_activity where backend_type = 'client backend'", columns: []column{
		{"oldest_transaction_seconds", "coalesce(extract(epoch from clock_timestamp() - min(xact_start)), 0)", "The age of the oldest open transaction of a client."},
		{"waiting_for_locks", "count(*) filter (where wait_event_type = 'Lock')", "Clients that wait for a lock."},
		{"waiting_for_standbys", "count(*) filter (where wait_event = 'SyncRep')", "Clients whose commits wait for a standby."},
	}},
	{
		label: "standby", subject: fmt.Sprintf("replace(slot_name, '%s', current_setting('pgkeel.pods'))", slotPrefix),
		from: fmt.Sprintf("pg_stat_replication join pg_replication_slots on active_pid = pid where starts_with(slot_name, '%s')", slotPrefix),
		columns: []column{
			{"standby_lag_bytes", walEnd + " - replay_lsn", "The WAL that a standby has yet to replay, as its primary sees it."},
			{"standby_lag_seconds", "coalesce(extract(epoch from replay_lag), 0)", "How long a standby takes to replay a commit."},
		},
	},
	{label: "slot", subject: "slot_name", from: "pg_replication_slots where not temporary", columns: []column{
		{"slot_retained_bytes", "greatest(" + walEnd + " - restart_lsn, 0)", "The WAL that a replication slot keeps."},
		{"slot_active", "active::int", "Whether something reads from the slot."},
	}},
	{label: "database", subject: "datname", from: "pg_stat_database where datid in " + listedDatabases, columns: []column{
		{"commits_total", "xact_commit", "Transactions that committed."},
		{"rollbacks_total", "xact_rollback", "Transactions that rolled back."},
		{"blocks_hit_total", "blks_hit", "Blocks found in shared buffers."},
		{"blocks_read_total", "blks_read", "Blocks read from the operating system."},
		{"rows_returned_total", "tup_returned", "Rows that scans went through."},
		{"rows_fetched_total", "tup_fetched", "Rows fetched by an index."},
		{"rows_inserted_total", "tup_inserted", "Rows inserted."},
		{"rows_updated_total", "tup_updated", "Rows updated."},
		{"rows_deleted_total", "tup_deleted", "Rows deleted."},
		{"temp_bytes_total", "temp_bytes", "What queries wrote to temporary files."},
		{"deadlocks_total", "deadlocks", "Deadlocks."},
		{"recovery_conflicts_total", "conflicts", "Queries that a standby cancelled in order to replay."},
		{"checksum_failures_total", "checksum_failures", "Pages that failed their checksum."},
	}},
	{before: 17, from: "pg_stat_bgwriter", columns: checkpoints("checkpoints_timed", "checkpoints_req", "buffers_checkpoint")},
	{since: 17, from: "pg_stat_checkpointer", columns: checkpoints("num_timed", "num_requested", "buffers_written")},
	// It lists every file, so it comes last, where running out of time costs no other figure.
	{label: "database", subject: "datname", from: "pg_database where not pg_is_in_recovery() and oid in " + listedDatabases, columns: []column{
		{"database_size_bytes", "pg_database_size(oid)", "The size of a database on the primary."},
	}},
}

func checkpoints(timed, requested, buffers string) []column {
	return []column{
		{"checkpoints_timed_total", timed, "Checkpoints that were due by the clock."},
		{"checkpoints_requested_total", requested, "Checkpoints that were asked for, as by max_wal_size."},
		{"checkpoint_buffers_total", buffers, "Buffers that checkpoints wrote."},
	}
}

func (v view) sql() string {
	sql := "select null"
	if v.label != "" {
		sql = "select " + v.subject
	}
	for _, c := range v.columns {
		sql += ", " + c.sql
	}
	if v.from != "" {
		sql += " from " + v.from
	}
	return sql
}

// statistics reads a row of the view. A null is a figure that the server does not have.
func (v view) statistics(row [][]byte) (all []Statistic) {
	for i, c := range v.columns {
		if value, err := strconv.ParseFloat(string(row[i+1]), 64); err == nil {
			all = append(all, Statistic{Name: c.name, Help: c.help, Label: v.label, Subject: string(row[0]), Value: value})
		}
	}
	return all
}

// Statistics reads the statistics views, within that time. With an error it gives those that it has read.
//
// It logs in as a WAL sender: so it gets in when clients hold every connection, and never takes one of the few that
// are reserved, which a failover needs.
func (s *Server) Statistics(ctx context.Context, patience time.Duration) (all []Statistic, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, fmt.Sprintf("%s dbname=postgres sslmode=disable replication=database application_name=pgkeel-metrics "+
		"client_encoding=SQL_ASCII jit=off statement_timeout=%d pgkeel.pods=%s-", s.Session().conninfo, patience.Milliseconds(), s.instance.Cluster.Name))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()
	for _, v := range views {
		if major := s.instance.major; major < v.since || v.before != 0 && major >= v.before {
			continue
		}
		results, err := conn.Exec(ctx, v.sql()).ReadAll()
		if err != nil {
			return all, fmt.Errorf("read %s: %w", strings.TrimSuffix(v.columns[0].name, "_total"), err)
		}
		for _, row := range results[0].Rows {
			all = append(all, v.statistics(row)...)
		}
	}
	return all, nil
}
