package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/scratch"
)

// command prepares a program. Its sessions may write, whatever the databases say.
func (j *job) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := scratch.Command(ctx, j.Bin, program, args...)
	cmd.Env = append(cmd.Env, "PGPASSWORD="+j.Keys.Password,
		"PGOPTIONS=-c default_transaction_read_only=off -c role=none -c statement_timeout=0 -c idle_in_transaction_session_timeout=0")
	// pg_basebackup and initdb have children, which must not write on into a directory that has been given up.
	cmd.SysProcAttr.Setpgid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// run runs a program to its end. The error holds the first error that it printed, and not the lines after it, which
// may quote data or a verifier.
func run(cmd *exec.Cmd) error {
	runtime.LockOSThread() // the program is told when the thread that started it ends
	defer runtime.UnlockOSThread()
	var complaints bytes.Buffer
	if cmd.Stderr == nil {
		cmd.Stderr = io.Discard
	}
	cmd.Stderr = io.MultiWriter(&complaints, cmd.Stderr)
	err := cmd.Run()
	if err == nil {
		return nil
	}
	for line := range strings.Lines(complaints.String()) {
		if strings.Contains(line, "error: ") || strings.Contains(line, "FATAL:") {
			return errors.New(strings.Join(strings.Fields(line), " "))
		}
	}
	return fmt.Errorf("%s: %w", cmd.Args[0], err)
}

// fill empties the directories, and has initdb or pg_basebackup write there. One sync afterwards is quicker than theirs.
func (j *job) fill(cmd *exec.Cmd) error {
	if err := errors.Join(os.RemoveAll(j.Data), os.RemoveAll(j.WALDir)); err != nil {
		return err
	}
	cmd.Args = append(cmd.Args, "--pgdata", j.Data, "--no-sync")
	if j.WALDir != "" {
		cmd.Args = append(cmd.Args, "--waldir", j.WALDir)
	}
	return run(cmd)
}

// start starts a private server on the data. The caller kills it.
func (j *job) start(ctx context.Context, mode scratch.Mode, log io.Writer, extra map[string]string) (*scratch.Server, error) {
	control, err := scratch.ReadControl(ctx, j.Bin, j.Data)
	if err != nil {
		return nil, err
	}
	segment := segmentSize(control) >> 20
	settings := map[string]string{"min_wal_size": fmt.Sprint(2*segment, "MB"), "max_wal_size": fmt.Sprint(max(4*segment, 128), "MB")}
	for name, value := range j.Parameters {
		if name = strings.ToLower(name); strings.Contains(name, ".") || slices.Contains(borrowed, name) {
			settings[name] = value
		}
	}
	maps.Copy(settings, extra)
	return scratch.Start(ctx, scratch.Options{Bin: j.Bin, Data: j.Data, Temp: j.Temp, Mode: mode, Settings: settings, Log: log})
}

// borrowed are the user's parameters, besides those of extensions, without which some data cannot be loaded.
var borrowed = []string{"shared_preload_libraries", "max_locks_per_transaction", "max_worker_processes"}

// connect opens a superuser's session in a private server.
func (j *job) connect(ctx context.Context, server *scratch.Server, database string) (*pgx.Conn, error) {
	return connectAs(ctx, server, j.state.Superuser, database, scratch.Shield())
}

func connectAs(ctx context.Context, server *scratch.Server, user, database string, parameters map[string]string) (*pgx.Conn, error) {
	config, err := scratch.Superuser(server.Socket(), scratch.Port, database)
	if err != nil {
		return nil, err
	}
	if err := server.Ready(ctx); err != nil {
		return nil, err
	}
	config.User, config.RuntimeParams = user, parameters
	return pgx.ConnectConfig(ctx, config)
}

// inEach runs a function in each database that takes connections.
func (j *job) inEach(ctx context.Context, server *scratch.Server, do func(database string, conn *pgx.Conn) error) error {
	conn, err := j.connect(ctx, server, j.state.Database)
	if err != nil {
		return err
	}
	databases, err := column(ctx, conn, `select datname::text from pg_database where `+connectable+` order by 1`)
	hangUp(conn)
	for _, database := range databases {
		conn, err := j.connect(ctx, server, database)
		if err == nil {
			err = do(database, conn)
			hangUp(conn)
		}
		if err != nil {
			return fmt.Errorf("database %q: %w", database, plain(err))
		}
	}
	return err
}

// connectable holds of a row of pg_database. A limit of -2 marks what an interrupted DROP DATABASE has left.
const connectable = `(datallowconn and datconnlimit <> -2)`

func column(ctx context.Context, conn *pgx.Conn, sql string) ([]string, error) {
	rows, _ := conn.Query(ctx, sql) // its error comes with the rows
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
}

// some names the first few.
func some(names []string) string {
	const few = 5
	text := strings.Trim(fmt.Sprintf("%q", names[:min(few, len(names))]), "[]")
	if len(names) > few {
		text += fmt.Sprintf(" and %d more", len(names)-few)
	}
	return text
}
