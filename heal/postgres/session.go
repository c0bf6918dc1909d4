package postgres

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/record"
)

// Session is a connection of the agent's, which is opened when needed, and again after it broke.
// It serves one goroutine.
type Session struct {
	conninfo string
	tls      *tls.Config
	conn     *pgx.Conn
}

// sessionOptions shield the agent from the user's parameters, and keep its statements out of the log.
const sessionOptions = "-c search_path=pg_catalog -c statement_timeout=0 -c lock_timeout=0 -c idle_session_timeout=0 " +
	"-c default_transaction_read_only=off -c default_transaction_isolation=read\\\\ committed " +
	"-c log_statement=none -c log_min_duration_statement=-1 -c log_min_error_statement=panic"

// Session gives a session on the server's socket.
func (s *Server) Session() *Session {
	return &Session{conninfo: fmt.Sprintf("host=%s port=%d user=%s options='%s'", s.instance.Run, s.instance.Port, superuser, sessionOptions)}
}

// Close ends the connection. The session may be used again.
func (s *Session) Close() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx) // the socket is closed either way
	}
}

func (s *Session) connect(ctx context.Context) error {
	if s.conn != nil && !s.conn.IsClosed() {
		return nil
	}
	config, err := pgx.ParseConfig("dbname=postgres application_name=pgkeel client_encoding=UTF8 sslmode=disable default_query_exec_mode=exec " + s.conninfo)
	if err != nil {
		return err
	}
	config.TLSConfig = s.tls
	s.conn, err = pgx.ConnectConfig(ctx, config)
	return err
}

func (s *Session) exec(ctx context.Context, sql string, args ...any) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	_, err := s.conn.Exec(ctx, sql, args...)
	return err
}

// row reads one row into the fields of a struct, in their order.
func row[T any](ctx context.Context, s *Session, sql string, args ...any) (result T, err error) {
	all, err := rows[T](ctx, s, sql, args...)
	if err == nil && len(all) == 0 {
		err = pgx.ErrNoRows
	}
	if err != nil {
		return result, err
	}
	return all[0], nil
}

func rows[T any](ctx context.Context, s *Session, sql string, args ...any) ([]T, error) {
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	result, _ := s.conn.Query(ctx, sql, args...) // its error comes with the rows
	return pgx.CollectRows(result, pgx.RowToStructByPos[T])
}

// await asks until the answer is true.
func (s *Session) await(ctx context.Context, question string, args ...any) error {
	for began := time.Now(); ; {
		answer, err := row[struct{ Yes bool }](ctx, s, question, args...)
		if err != nil || answer.Yes {
			return err
		}
		if err := pause(ctx, min(poll+time.Since(began)/20, 100*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (s *Session) awaitQuorum(ctx context.Context, q *Quorum) error {
	return s.await(ctx, `select current_setting('synchronous_standby_names') = $1`, q.setting())
}

// emit commits a WAL record that touches no table. Wait says whether the commit waits for the quorum.
func (s *Session) emit(ctx context.Context, wait bool) (lsn string, err error) {
	level := "local"
	if wait {
		level = "on"
	}
	emitted, err := row[struct{ LSN, Level string }](ctx, s,
		`select pg_logical_emit_message(true, 'pgkeel', '')::text, set_config('synchronous_commit', $1, true)`, level)
	return emitted.LSN, err
}

// Checkpoint makes a checkpoint, as fast as the disk allows.
func (s *Session) Checkpoint(ctx context.Context) error { return s.exec(ctx, "checkpoint") }

// Progress is how far a standby has come.
type Progress struct {
	Recovering         bool
	Received, Replayed record.LSN
}

// Progress says how far the server has come. With force it also ends the queries that hold replay up: a standby
// neither promotes nor looks for a new primary before it has replayed what it has.
func (s *Session) Progress(ctx context.Context, force bool) (Progress, error) {
	if force {
		err := s.exec(ctx, `
			select pg_terminate_backend(pid) from pg_stat_activity
			where backend_type = 'client backend' and application_name <> 'pgkeel' and state <> 'idle' and exists (
				select from pg_stat_activity where backend_type = 'startup'
				and (wait_event like 'RecoveryConflict%' or wait_event_type in ('Lock', 'BufferPin')))`)
		if err != nil {
			return Progress{}, err
		}
	}
	return row[Progress](ctx, s, `select pg_is_in_recovery(),
		coalesce(pg_last_wal_receive_lsn() - '0/0', 0)::bigint, coalesce(pg_last_wal_replay_lsn() - '0/0', 0)::bigint`)
}

// Sender is one standby's stream, as its primary sees it.
type Sender struct {
	Name string
	// CaughtUp says that it has once been sent all there was.
	CaughtUp bool
	// Flushed and Replayed are how far the standby has come, and Written how far the primary has.
	Flushed, Replayed, Written record.LSN
}

// Senders lists the streams.
func (s *Session) Senders(ctx context.Context) ([]Sender, error) {
	return rows[Sender](ctx, s, `select application_name, state <> 'catchup', (flush_lsn - '0/0')::bigint,
		coalesce(replay_lsn - '0/0', 0)::bigint, (pg_current_wal_flush_lsn() - '0/0')::bigint
		from pg_stat_replication where state in ('catchup', 'streaming', 'stopping') and flush_lsn is not null`)
}

// Standing is what changes only with a checkpoint or a reload.
type Standing struct {
	// Redo and Timeline are those of the latest checkpoint.
	Redo           record.LSN
	Timeline       record.Term
	PendingRestart bool
	Stamp          string
}

// Standing reads the server's standing.
func (s *Session) Standing(ctx context.Context) (Standing, error) {
	return row[Standing](ctx, s, `select (redo_lsn - '0/0')::bigint, timeline_id,
		exists (select from pg_settings where pending_restart), current_setting('pgkeel.stamp') from pg_control_checkpoint()`)
}

// Flushed is how far a primary's WAL is on disk.
func (s *Session) Flushed(ctx context.Context) (record.LSN, error) {
	flushed, err := row[struct{ LSN record.LSN }](ctx, s, `select (pg_current_wal_flush_lsn() - '0/0')::bigint`)
	return flushed.LSN, err
}

// SwitchWAL closes a primary's segment, with a commit in it that shows how far time had come.
func (s *Session) SwitchWAL(ctx context.Context) error {
	if _, err := s.emit(ctx, false); err != nil {
		return err
	}
	return s.exec(ctx, "select pg_switch_wal()")
}
