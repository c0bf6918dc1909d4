// Package scratch owns private PostgreSQL servers: one that runs on a data directory for as long as a task needs it,
// and that only this process's user can reach.
package scratch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// Port names the server's socket. It listens on no TCP port.
const Port = 5432

// quitPatience outlasts the five seconds after which a quitting postmaster kills its children.
const quitPatience = 10 * time.Second

// Mode is how a server starts. Its value is the signal file that asks for it.
type Mode string

// The modes.
const (
	Primary  Mode = ""
	Recovery Mode = "recovery.signal"
	Standby  Mode = "standby.signal"
)

// Options say what to run.
type Options struct {
	// Bin is the directory of PostgreSQL's programs. If it is empty, they are on PATH.
	Bin string
	// Data is the data directory, which no other server may be using. Its postgresql.auto.conf is emptied.
	Data string
	// Temp is where the directory for the socket and the configuration is made. The default is the system's.
	Temp string
	Mode Mode
	// Settings outrank the defaults, but not where the server's files and socket are.
	Settings map[string]string
	// ExtraFiles are the server's descriptors from 3 on.
	ExtraFiles []*os.File
	// Log gets the server's log, if it is set.
	Log io.Writer
}

// Server is one run of a private server.
type Server struct {
	options    Options
	dir        string
	postmaster *os.Process
	done       chan struct{}
	err        error // set before done is closed

	mu              sync.Mutex
	fatal, lastLine string
}

// Start starts a server, which is killed when the context ends. It does not wait for the server to be ready.
func Start(ctx context.Context, o Options) (*Server, error) {
	data, err := filepath.Abs(o.Data)
	if err != nil {
		return nil, err
	}
	o.Data = data
	s := &Server{options: o, done: make(chan struct{})}
	if s.dir, err = os.MkdirTemp(o.Temp, "pg"); err != nil {
		return nil, err
	}
	if err := s.configure(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	started := make(chan error)
	go s.run(ctx, started)
	if err := <-started; err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

// Command prepares one of PostgreSQL's programs. It speaks English, takes no PG variable from this process's
// environment, and gets a SIGQUIT if this process dies, where the system can do that.
func Command(ctx context.Context, bin, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(bin, program), args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "PG") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "LC_MESSAGES=C", "LC_ALL=", "LANGUAGE=")
	cmd.SysProcAttr = tether()
	return cmd
}

func (s *Server) run(ctx context.Context, started chan<- error) {
	// The signal for a dead parent comes when the thread that forked ends, so that thread must stay.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	logs, output := io.Pipe()
	cmd := Command(ctx, s.options.Bin, "postgres", "--config-file="+filepath.Join(s.dir, configFile))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = s.dir, output, output, s.options.ExtraFiles
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
	cmd.WaitDelay = quitPatience
	err := cmd.Start()
	s.postmaster = cmd.Process
	if started <- err; err != nil {
		return
	}
	var listening sync.WaitGroup
	listening.Go(func() { s.listen(logs) })
	err = cmd.Wait()
	_ = output.Close() // it cannot fail
	listening.Wait()

	if ctx.Err() != nil {
		s.err = context.Cause(ctx)
	} else if err != nil {
		s.err = fmt.Errorf("PostgreSQL has exited: %s", cmp.Or(s.fatal, s.lastLine, err.Error()))
	}
	_ = os.RemoveAll(s.dir) // it holds nothing that a later run would meet
	close(s.done)
}

var (
	fatal = regexp.MustCompile(`^(?:FATAL|PANIC):  (.*)`)
	// aftermath is what sessions are told because of the server's state, and so is never its cause.
	aftermath = regexp.MustCompile(`^(?:the database system is|terminating )`)
)

func (s *Server) listen(logs io.Reader) {
	for lines := bufio.NewReader(logs); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		if s.options.Log != nil {
			_, _ = io.WriteString(s.options.Log, line) // a lost line must not stop the server
		}
		s.mu.Lock()
		s.lastLine = strings.TrimSpace(line)
		if match := fatal.FindStringSubmatch(line); match != nil && !aftermath.MatchString(match[1]) {
			s.fatal = match[1]
		}
		s.mu.Unlock()
	}
}

// Fatal is the last fatal error in the log so far. A standby's attempts to reach its primary end in one.
func (s *Server) Fatal() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fatal
}

// Done is closed when no process of the server is left.
func (s *Server) Done() <-chan struct{} { return s.done }

// Wait returns when the server has exited: nil after a clean shutdown, and otherwise its last fatal error.
func (s *Server) Wait() error {
	<-s.done
	return s.err
}

// Stop shuts the server down cleanly, and returns as Wait does.
func (s *Server) Stop() error {
	if s.await(context.Background(), func([]string) bool { return true }) == nil {
		_ = s.postmaster.Signal(syscall.SIGINT) // it may have exited already
	}
	return s.Wait()
}

// Kill stops the server at once, if it still runs. The next start then recovers from a crash.
func (s *Server) Kill() {
	_ = s.postmaster.Signal(syscall.SIGQUIT) // it may have exited already
	select {
	case <-s.done:
	case <-time.After(quitPatience):
		_ = s.postmaster.Kill()
		<-s.done
	}
}

// await returns once the server has written its pid file, and so can be signalled, and the lines meet the condition.
func (s *Server) await(ctx context.Context, condition func(lines []string) bool) error {
	for began := time.Now(); ; {
		content, _ := os.ReadFile(filepath.Join(s.options.Data, pidFile)) // there is none at first
		if lines := strings.Split(string(content), "\n"); lines[0] == strconv.Itoa(s.postmaster.Pid) && condition(lines) {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.done:
			return cmp.Or(s.err, errors.New("PostgreSQL has shut down"))
		case <-time.After(min(2*time.Millisecond+time.Since(began)/50, 200*time.Millisecond)):
		}
	}
}

// Socket is the directory of the server's socket, which is the host for its clients.
func (s *Server) Socket() string { return s.dir }

// Ready returns once the server takes connections. In recovery that is as soon as its data is consistent.
func (s *Server) Ready(ctx context.Context) error {
	const statusLine = 7
	return s.await(ctx, func(lines []string) bool {
		return len(lines) > statusLine && strings.TrimSpace(lines[statusLine]) == "ready"
	})
}

// Connect opens a session of the superuser's once the server is ready.
func (s *Server) Connect(ctx context.Context, database string) (*pgx.Conn, error) {
	if err := s.Ready(ctx); err != nil {
		return nil, err
	}
	config, err := Superuser(s.dir, Port, database)
	if err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config)
}
