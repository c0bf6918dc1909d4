// Package postgres owns one PostgreSQL server: its configuration, its processes, its data directory and the SQL
// that the agent needs. It decides nothing.
package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/heal/pgfile"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	superuser   = "postgres"
	versionFile = "PG_VERSION"
)

// Instance says where a server and its files are.
type Instance struct {
	Cluster names.Cluster
	// Bin is the directory of PostgreSQL's programs. If it is empty, they are on PATH.
	Bin string
	// Data is the data directory. Run holds the socket and the configuration, which a full or frozen data disk
	// must not block, and which a rewind or clone must not copy from another server.
	Data, Run string
	// WALDir is where a new data directory gets its pg_wal, if not inside itself.
	WALDir string
	Listen string
	Port   int
	Log    io.Writer
	// Memory is the limit in bytes that the memory settings follow, if there is one.
	Memory int64

	major int // of the programs
	// replayed holds the limits that the WAL asks for since the last restartpoint. The control file has only the
	// latest, which after a crash can be too low to get there again. A start follows the end of the server before.
	replayed map[string]string
}

// WAL is the server's pg_wal.
func (i *Instance) WAL() wal.Dir { return wal.Dir(filepath.Join(i.Data, "pg_wal")) }

// Present says whether there is a data directory, and whether its pg_wal is there too, which may be on another volume.
func (i *Instance) Present() (data, wal bool, err error) {
	exists := func(path string) bool {
		_, failure := os.Stat(path)
		if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
		return failure == nil
	}
	data, wal = exists(filepath.Join(i.Data, versionFile)), exists(string(i.WAL()))
	return data, wal, err
}

// ErrDamaged says that a file is unreadable without which PostgreSQL cannot start.
var ErrDamaged = errors.New("the data directory is damaged")

// Control reads the control file.
func (i *Instance) Control(ctx context.Context) (pgfile.Control, error) {
	output, err := i.run(ctx, "", "pg_controldata", i.Data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	control, sound := pgfile.ParseControl(output)
	if !sound {
		return nil, fmt.Errorf("%w: the control file fails its checksum", ErrDamaged)
	}
	return control, nil
}

func (i *Instance) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(i.Bin, program), args...)
	// The image has a PGDATA of its own, and what the program says is read, so it must say it in English.
	cmd.Env = append(os.Environ(), "PGDATA="+i.Data, "LC_MESSAGES=C", "LC_ALL=", "LANGUAGE=")
	cmd.Dir = i.Run
	return cmd
}

// run runs one of PostgreSQL's programs to its end. The error holds the last thing that it said.
func (i *Instance) run(ctx context.Context, input, program string, args ...string) (string, error) {
	return i.watch(ctx, input, io.Discard, program, args...)
}

// watch is run, with a copy of the output as it comes.
func (i *Instance) watch(ctx context.Context, input string, watcher io.Writer, program string, args ...string) (string, error) {
	cmd := i.command(ctx, program, args...)
	var output bytes.Buffer
	cmd.Stdin, cmd.Stdout = strings.NewReader(input), io.MultiWriter(&output, watcher)
	cmd.Stderr = cmd.Stdout
	// pg_basebackup and initdb have children, which must not write on into a directory that has been given up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if cmd.Process != nil {
		killGroup(cmd.Process.Pid)
	}
	if err != nil {
		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		return output.String(), fmt.Errorf("%s: %w: %s", program, err, strings.Join(lines[max(0, len(lines)-2):], "; "))
	}
	return output.String(), nil
}

// pause waits, unless the context ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
