package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
)

// start starts PostgreSQL with the step's configuration, and all that watches it.
func (t *task) start(ctx context.Context, role postgres.Role) error {
	server, err := t.postgres.Start(ctx, role, t.config(t.step.Config))
	if err != nil {
		t.update(func(s *member.Self, now time.Time) {
			s.Exited(false, now)
			if errors.Is(err, postgres.ErrDamaged) {
				s.Failures++
			}
		})
		return err
	}
	t.server = server
	t.update(func(s *member.Self, _ time.Time) {
		t.agent.server, s.Server = server, member.Server{Running: true, Unassessed: true}
		s.Configured(t.step.Config)
		if role == postgres.Primary {
			s.Writing(s.Record.Term)
		}
	})
	go t.watchExit(server)
	go t.watchPostmaster(server)
	go func() {
		if server.Ready() != nil {
			return
		}
		// A server that is becoming the primary counts as consistent only when it is one.
		t.updateServer(server, func(s *member.Self, _ time.Time) { s.Server.Consistent = s.Server.Consistent || s.Server.Writes == 0 })
		go t.doChores(server)
		t.watchReplication(server)
	}()
	return nil
}

func (t *task) kill() {
	t.server.Kill()
	t.server.Wait()
	t.exited(t.server)
}

// fail kills a server that has not done what it must, which counts as its death.
func (t *task) fail() {
	t.kill()
	t.update(func(s *member.Self, now time.Time) { s.Exited(false, now) })
}

// exited notes, once, that the postmaster is gone.
func (a *agent) exited(server *postgres.Server) {
	a.updateServer(server, func(s *member.Self, now time.Time) { s.Exited(server.Asked(), now) })
}

func (a *agent) watchExit(server *postgres.Server) {
	<-server.Alive().Done()
	if server.Asked() {
		a.exited(server)
		return
	}
	if !a.snapshot().Disk.Broken() {
		a.measureDisks(nil) // a full disk must be known before the death that it caused
	}
	a.exited(server)
	failure := server.Wait()
	slog.Warn("PostgreSQL died", "why", failure.Fatal)
	a.update(func(s *member.Self, _ time.Time) {
		s.Problem = failure.Fatal
		switch {
		case failure.Lacked != "":
			s.Local.Floors = failure.Lacked // the next start has enough, and the chores then lower it again
		case failure.Damaged:
			s.Failures++
		case !failure.Started:
			s.FailedToStart(failure.Fatal)
		}
	})
}

// watchPostmaster notices a postmaster that hangs or gets nowhere. It counts attempts, not time, so that a stall of the whole node
// is not taken for one.
func (a *agent) watchPostmaster(server *postgres.Server) {
	for missed, denied := 0, 0; missed < member.HangFactor; {
		if errors.Is(server.Ping(a.failureTimeout()), os.ErrDeadlineExceeded) {
			missed++
			continue
		}
		// A standby that is not consistent yet takes no query, so only its log shows that it is past its WAL.
		if now := server.Testimony().Denied; now > denied+1 {
			a.updateServer(server, func(s *member.Self, _ time.Time) { s.Server.Stalled = s.Server.Writes == 0 })
		} else {
			denied = now
		}
		if missed = 0; !sleep(server.Alive(), a.failureTimeout(), nil) {
			return
		}
	}
	a.updateServer(server, func(s *member.Self, _ time.Time) { s.Server.Hung = true })
}
