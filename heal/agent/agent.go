// Package agent owns the process that is PostgreSQL's parent in each pod. It gathers what package member needs to
// know, carries out the steps that it decides on, and reports. It has no Kubernetes credentials.
package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/pooler"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	// tick is how often the agent decides again when nothing has happened, for the rules that go by the clock.
	tick = 250 * time.Millisecond
	// retry is the pause after a step that failed.
	retry = 250 * time.Millisecond
)

// Options say which pod the agent is in.
type Options struct {
	Cluster names.Cluster
	Pod     string
	Address string
	// Memory is the container's limit in bytes, or zero.
	Memory int64
	// PostgresLog takes PostgreSQL's own log.
	PostgresLog io.Writer
}

type agent struct {
	Options
	postgres    *postgres.Instance
	volume      *volume.File
	credentials *tls.Config
	reports     link.Feed
	poolers     pooler.Desk
	// disks has the one that the WAL is on last.
	disks []*disk
	// mislaid is what the volume says of data that is not there. It stays on the volume, in case the data returns.
	mislaid member.Data
	// timeout is a copy of the failure timeout that can be read without the lock.
	timeout atomic.Int64
	// id is the member's, and ring the keyring as it was last read.
	id   record.MemberID
	ring atomic.Pointer[keyring.Ring]
	// Each wakes one loop: the one that decides, the one that watches replication, and the one that does the chores.
	changed, look, sweep bell
	// And the one that attends to the duties, the one that feeds the archive, and the one that tidies the volume.
	duties, hurry, tidying bell

	mu     sync.Mutex
	self   *member.Self
	server *postgres.Server // the latest, running or not
	net    network
}

// Run runs the agent. When the context ends it hands over if it must, stops PostgreSQL and returns.
func Run(terminated context.Context, options Options) error {
	a, err := open(terminated, options)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(terminated))
	defer cancel()
	if err := errors.Join(a.listen(ctx), a.attendPoolers(ctx), a.serveProbe(ctx)); err != nil {
		return err
	}
	context.AfterFunc(terminated, func() {
		a.update(func(s *member.Self, now time.Time) { s.Terminated = now })
	})
	go a.watchDisks(ctx)
	go a.discover(ctx)
	go a.attend(ctx)
	go a.tidy(ctx)
	a.serveMetrics(ctx)
	return a.loop(ctx)
}

// loop decides, reports, and runs one step at a time. It does no I/O itself, so a frozen disk cannot hold it up.
func (a *agent) loop(ctx context.Context) error {
	var running *task
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		self, server := a.current()
		now := time.Now()
		step := self.Next(now)
		report := self.Report(now)
		if err := a.reports.Set(report); err != nil {
			return err
		}
		a.poolers.Post(notice(self, report))
		switch {
		case step.Kind == member.Exit:
			return nil
		case step.Kind == member.Kill:
			if !server.Asked() {
				slog.Warn("stopping PostgreSQL at once", "why", step.Why)
			}
			server.Kill()
		case running != nil && self.Abandons(running.step, running.self.Record.Version, now):
			running.cancel()
		case running == nil && step.Kind != member.Wait:
			running = a.begin(ctx, step, self, server)
		}

		var done <-chan struct{}
		if running != nil {
			done = running.done
		}
		select {
		case <-done:
			running = nil
		case <-a.changed:
		case <-ticker.C:
		}
	}
}

// task is a step that is running, with the agent as it was when the step was decided on.
type task struct {
	*agent
	step   member.Step
	self   *member.Self
	server *postgres.Server
	cancel context.CancelFunc
	done   chan struct{}
}

func (a *agent) begin(ctx context.Context, step member.Step, self *member.Self, server *postgres.Server) *task {
	ctx, cancel := context.WithCancel(ctx)
	t := &task{agent: a, step: step, self: self, server: server, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		began := time.Now()
		err := t.run(ctx)
		log := slog.With("step", step.Kind, "record", self.Due().Record.String(), "took", time.Since(began).Round(100*time.Microsecond).String())
		if step.Why != "" {
			log = log.With("why", step.Why)
		}
		switch {
		case err == nil:
			log.Info("done")
		case ctx.Err() != nil:
			log.Info("abandoned")
		default:
			log.Warn("failed", "error", err)
			if !errors.Is(err, postgres.ErrExited) { // then PostgreSQL's own log says why
				a.update(func(s *member.Self, _ time.Time) { s.Problem = string(step.Kind) + " failed: " + err.Error() })
			}
			sleep(ctx, retry, nil)
		}
	}()
	return t
}

// update changes what the agent knows, and has it decide again. The loop works on a shallow copy, so a change
// replaces maps and does not write to them.
func (a *agent) update(change func(s *member.Self, now time.Time)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(a.self, time.Now())
	a.changed.ring()
}

// updateServer is update for news of one server, which is dropped if that has exited meanwhile.
func (a *agent) updateServer(server *postgres.Server, change func(s *member.Self, now time.Time)) {
	a.update(func(s *member.Self, now time.Time) {
		if a.server == server && s.Server.Running {
			change(s, now)
		}
	})
}

// current is a copy of what the agent knows, with the server that it speaks of.
func (a *agent) current() (*member.Self, *postgres.Server) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return new(*a.self), a.server
}

func (a *agent) snapshot() *member.Self {
	self, _ := a.current()
	return self
}

func (a *agent) failureTimeout() time.Duration { return time.Duration(a.timeout.Load()) }

// bell wakes one loop, once, however often it is rung.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// sleep waits for that long or for the bell, and says whether the context still lasts.
func sleep(ctx context.Context, d time.Duration, wake bell) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
