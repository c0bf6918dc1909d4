package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/heal/pgfile"
)

const (
	standbySignal = "standby.signal"
	promoteSignal = "promote"
	autoFile      = "postgresql.auto.conf"
	pidFile       = "postmaster.pid"

	// quitPatience is how long an immediate stop may take before it becomes a SIGKILL.
	quitPatience = 500 * time.Millisecond
)

// ErrExited ends whatever waits for a server that is gone.
var ErrExited = errors.New("PostgreSQL has exited")

// Role is how a server starts.
type Role bool

// The roles.
const (
	Primary Role = false
	Standby Role = true
)

// Server is one run of PostgreSQL.
type Server struct {
	instance   *Instance
	postmaster *os.Process

	alive context.Context // ends when the postmaster exits
	gone  chan struct{}   // closed when its children have too
	asked atomic.Bool
	kill  sync.Once

	mu        sync.Mutex
	testimony Testimony
	control   pgfile.Control // as last read, for the primary's limits
}

// Start starts a server and returns once that can be signalled. No earlier one may be left.
func (i *Instance) Start(ctx context.Context, role Role, c Config) (*Server, error) {
	s := &Server{instance: i, gone: make(chan struct{})}
	err := i.checkData()
	if err != nil {
		return nil, err
	}
	if role == Standby {
		if s.control, err = i.Control(ctx); err != nil {
			return nil, err
		}
		for name, value := range i.replayed {
			s.control.Set(name, value)
		}
	}
	if err := errors.Join(i.groom(role), i.configure(c, s.control)); err != nil {
		return nil, err
	}
	logs, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd := i.command(context.WithoutCancel(ctx), "postgres", "--config-file="+i.path(configFile))
	cmd.Stdout, cmd.Stderr = output, output
	if err := errors.Join(cmd.Start(), output.Close()); err != nil {
		return nil, errors.Join(err, logs.Close())
	}
	var exited context.CancelCauseFunc
	s.postmaster = cmd.Process
	s.alive, exited = context.WithCancelCause(context.Background())
	go func() {
		_ = cmd.Wait() // whether it was asked to exit matters, and its status does not
		exited(ErrExited)
		killOrphans()
	}()
	go func() {
		s.relay(logs)
		<-s.alive.Done()
		i.learn(s.Testimony())
		close(s.gone)
	}()
	// It writes its pid file once it has installed its signal handlers.
	_ = s.until(func() bool { return s.status() != nil }) // an exit is for the caller to notice
	return s, nil
}

// groom readies the data directory for a start.
func (i *Instance) groom(role Role) error {
	in := func(file string) string { return filepath.Join(i.Data, file) }
	signal := func() error { return os.RemoveAll(in(standbySignal)) }
	if role == Standby {
		signal = func() error { return os.WriteFile(in(standbySignal), nil, 0o600) }
	}
	return errors.Join(
		os.Chmod(i.Data, 0o700), // Kubernetes may have loosened it for fsGroup
		// Process IDs repeat from one container to the next, so these could seem to name a running server.
		os.RemoveAll(in(pidFile)), os.RemoveAll(i.socket()+".lock"),
		// ALTER SYSTEM would outrank the configuration. It fails, in every version, if its temporary file is a directory.
		os.WriteFile(in(autoFile), nil, 0o600),
		os.MkdirAll(in(autoFile+".tmp"), 0o700),
		signal(),
	)
}

// Alive ends when the postmaster exits.
func (s *Server) Alive() context.Context { return s.alive }

// Asked says whether the server was told to stop.
func (s *Server) Asked() bool { return s.asked.Load() }

// Wait returns when no process of the server is left, with what its log said.
func (s *Server) Wait() Testimony {
	<-s.gone
	return s.Testimony()
}

// status is the lines of the pid file, once this server has written it.
func (s *Server) status() []string {
	content, _ := os.ReadFile(filepath.Join(s.instance.Data, pidFile)) // there is none at first
	lines := strings.Split(string(content), "\n")
	if lines[0] != strconv.Itoa(s.postmaster.Pid) {
		return nil
	}
	return lines
}

func (s *Server) ready() bool {
	const statusLine = 7
	lines := s.status()
	return len(lines) > statusLine && strings.TrimSpace(lines[statusLine]) == "ready"
}

// Ready returns when the server takes connections.
func (s *Server) Ready() error { return s.until(s.ready) }

// until returns when the condition holds, or the server has exited.
func (s *Server) until(condition func() bool) error {
	for began := time.Now(); !condition(); {
		if err := pause(s.alive, min(2*time.Millisecond+time.Since(began)/50, 200*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

// Reload gives the server another configuration. It takes effect shortly after.
func (s *Server) Reload(c Config) error {
	s.mu.Lock()
	control := s.control
	s.mu.Unlock()
	if err := s.instance.configure(c, control); err != nil {
		return err
	}
	return s.postmaster.Signal(syscall.SIGHUP)
}

// Stop stops the server cleanly: it ends the sessions, and sends all its WAL to the standbys. If that takes longer
// than patience, it is killed.
func (s *Server) Stop(patience time.Duration) {
	s.asked.Store(true)
	_ = s.postmaster.Signal(syscall.SIGINT) // it may have exited already
	if pause(s.alive, patience) == nil {
		s.Kill()
	}
	s.Wait()
}

// Kill begins an immediate stop, in which no waiting client is told that its commit succeeded.
func (s *Server) Kill() {
	s.asked.Store(true)
	s.kill.Do(func() {
		_ = s.postmaster.Signal(syscall.SIGQUIT) // it may have exited already
		time.AfterFunc(quitPatience, func() { _ = s.postmaster.Kill() })
	})
}

func (i *Instance) socket() string { return i.path(fmt.Sprintf(".s.PGSQL.%d", i.Port)) }

// Ping has the postmaster accept a connection and fork for it, which an open session would not show that it can.
// It asks for TLS and leaves, which costs no login and no line in the log.
func (s *Server) Ping(timeout time.Duration) error {
	conn, err := net.DialTimeout("unix", s.instance.socket(), timeout)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	sslRequest := []byte{0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f}
	if _, err := conn.Write(sslRequest); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}
