package pooler

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// consolePatience is how long PgBouncer may take to answer its console.
const consolePatience = 5 * time.Second

// pgbouncer is one run of the program, and its console.
type pgbouncer struct {
	process *os.Process
	// alive ends, with the cause, when it exits.
	alive   context.Context
	address string
	console *pgconn.PgConn
}

// start starts PgBouncer, which is killed when the context ends.
func start(ctx context.Context, o Options) (*pgbouncer, error) {
	// Containers may start with a soft limit of 1024 files, and a child inherits only a limit that was set explicitly.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, o.Program, o.path(configFile))
	logs, err := cmd.StderrPipe()
	if err := errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("the image cannot run PgBouncer: %w", err)
	}
	alive, exited := context.WithCancelCause(context.Background())
	go func() {
		last := relayLog(logs)
		exited(errors.Join(fmt.Errorf("PgBouncer exited: %s", last), cmd.Wait()))
	}()
	address := fmt.Sprintf("host=%s port=%d user=pgbouncer dbname=pgbouncer sslmode=disable", o.Run, o.Ports.Clients)
	return &pgbouncer{process: cmd.Process, alive: alive, address: address}, nil
}

var logLine = regexp.MustCompile(`^\S+ \S+ \S+ \[\d+\] ([A-Z]+) (.*)$`)

// relayLog repeats PgBouncer's log in the form of the agent's, and gives its last line.
func relayLog(logs io.Reader) (last string) {
	levels := map[string]slog.Level{"WARNING": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError}
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		level := slog.LevelInfo
		last = lines.Text()
		if parts := logLine.FindStringSubmatch(last); parts != nil {
			level, last = levels[parts[1]], parts[2]
		}
		slog.Log(context.Background(), level, last, "source", "pgbouncer")
	}
	return last
}

// command runs one command on the console, and gives its rows.
func (p *pgbouncer) command(text string) ([][][]byte, error) {
	ctx, cancel := context.WithTimeout(p.alive, consolePatience)
	defer cancel()
	if p.console == nil || p.console.IsClosed() {
		var err error
		if p.console, err = pgconn.Connect(ctx, p.address); err != nil {
			return nil, err
		}
	}
	results, err := p.console.Exec(ctx, text).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	return results[0].Rows, nil
}

func (p *pgbouncer) set(name, value string) error {
	_, err := p.command(fmt.Sprintf("SET %s = '%s'", name, strings.ReplaceAll(value, "'", "''")))
	return err
}

// clients counts those that are connected, other than the console.
func (p *pgbouncer) clients() (int, error) {
	rows, err := p.command("SHOW CLIENTS")
	return len(rows) - 1, err
}

// stop lets the open transactions finish, for that long at most.
func (p *pgbouncer) stop(patience time.Duration) {
	_ = p.process.Signal(syscall.SIGINT) // it may have exited already
	if sleep(p.alive, patience) {
		_ = p.process.Kill()
	}
	<-p.alive.Done()
}
