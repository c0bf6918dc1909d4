package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

const (
	// poll is how often a step on the path of a failover looks again.
	poll = 2 * time.Millisecond
	// replayPatience is how long a promotion may replay nothing.
	replayPatience = 30 * time.Second
)

// CutOff makes sure that a standby acknowledges no more WAL.
//
// Clearing primary_conninfo is not enough, since the startup process applies that when it gets round to it. So the
// key goes first, without which no receiver can log in, and then any receiver that may have read it.
func (s *Server) CutOff(ctx context.Context, c Config) error {
	keys, err := filepath.Glob(s.instance.path(upstreamKeys))
	for _, key := range keys {
		err = errors.Join(err, os.Remove(key))
	}
	if err != nil {
		return err
	}
	receivers, err := s.auxiliaries("walreceiver", "slotsync worker") // a promotion would wait for the second
	if err != nil {
		return err
	}
	for _, pid := range receivers {
		_ = syscall.Kill(pid, syscall.SIGTERM) // it may have exited since
	}
	c.Upstream = nil
	if err := s.Reload(c); err != nil {
		return err
	}
	if err := awaitExit(ctx, receivers); err != nil {
		return fmt.Errorf("the WAL receiver does not exit: %w", err)
	}
	// The receivers of a postmaster that died meanwhile were no longer its children.
	return context.Cause(s.alive)
}

// HandOver stops a primary as Stop does, but only until its standbys have all its WAL. What is left of a clean stop
// is to turn those same standbys away as they connect again, which takes as long as the rest.
func (s *Server) HandOver(patience time.Duration) {
	senders, err := s.auxiliaries("walsender")
	if err == nil && len(senders) > 0 {
		go func() {
			if awaitExit(s.alive, senders) == nil {
				s.Kill()
			}
		}()
	}
	s.Stop(patience)
}

// Nudge wakes a standby that waits for WAL, to look for a new timeline or a primary. It would otherwise sleep for
// wal_retrieve_retry_interval.
func (s *Server) Nudge() {
	startup, _ := s.auxiliaries("startup") // without it the standby is only slower
	for _, pid := range startup {
		_ = syscall.Kill(pid, syscall.SIGHUP)
	}
	_ = pause(s.alive, poll)
}

// Hurry keeps nudging a standby that has just been given a primary, in case its first attempt comes too early.
func (s *Server) Hurry() {
	if s.Ready() != nil {
		return
	}
	for wait := 20 * time.Millisecond; wait < 100*time.Millisecond && pause(s.alive, wait) == nil; wait += 10 * time.Millisecond {
		s.Nudge()
	}
}

// Promote makes a standby, once it has replayed all its WAL, the primary of a new timeline with the given number.
func (s *Server) Promote(from, to record.Term) (record.History, error) {
	if err := s.until(func() bool { return s.Testimony().aimed }); err != nil {
		return record.History{}, err
	}
	if err := s.instance.WAL().Skip(from, to); err != nil {
		return record.History{}, err
	}
	if err := s.leaveRecovery(); err != nil {
		return record.History{}, err
	}
	return s.instance.WAL().History(to)
}

// leaveRecovery signals, as pg_ctl does, because a standby that has just started may not take connections yet.
func (s *Server) leaveRecovery() error {
	signal := filepath.Join(s.instance.Data, promoteSignal)
	defer func() { _ = os.Remove(signal) }() // it is left if the last one came too late
	session := s.Session()
	defer session.Close()

	var signalled time.Time
	var replayed record.LSN
	for moved := time.Now(); time.Since(moved) < replayPatience; {
		// A postmaster that is starting throws the file away, so it is written until it works.
		again := time.Since(signalled) > 100*time.Millisecond
		if again {
			if err := errors.Join(os.WriteFile(signal, nil, 0o600), s.postmaster.Signal(syscall.SIGUSR1)); err != nil {
				return err
			}
			again, signalled = !signalled.IsZero(), time.Now()
		}
		// Without a session nothing can be seen of recovery, whose end is then simply awaited.
		progress := Progress{Recovering: true, Replayed: replayed + 1}
		if s.ready() {
			if seen, err := session.Progress(s.alive, again); err == nil {
				progress = seen
			}
		}
		if !progress.Recovering {
			return nil
		}
		if progress.Replayed != replayed {
			replayed, moved = progress.Replayed, time.Now()
		}
		if err := pause(s.alive, poll); err != nil {
			return err
		}
	}
	return fmt.Errorf("the promotion has replayed nothing for %s", replayPatience)
}

// Commit commits one record, and returns when the quorum holds it and with it all that came before.
func (s *Server) Commit(ctx context.Context, q *Quorum) error {
	session := s.Session()
	defer session.Close()
	if err := session.awaitQuorum(ctx, q); err != nil {
		return err
	}
	lsn, err := session.emit(ctx, true)
	if err != nil {
		return err
	}
	// That the commit returned is not proof: a setting that is no longer empty holds commits back only once the
	// checkpointer has read it.
	return session.await(ctx, `select count(*) >= $3 from pg_stat_replication where application_name = any($1) and flush_lsn >= $2::pg_lsn`,
		q.Standbys, lsn, q.Count)
}

// Tighten returns when no process acts on a looser quorum than the configured one any more. Each reads the
// configuration for itself, in its own time.
func (s *Server) Tighten(ctx context.Context, q *Quorum, wasEmpty bool, patience time.Duration) error {
	session := s.Session()
	defer session.Close()
	if err := session.awaitQuorum(ctx, q); err != nil {
		return err
	}
	// The postmaster forks for a new session only after it has told all its children to reload.
	session.Close()
	// The checkpointer reloads between two checkpoints at the latest.
	for i := 0; wasEmpty && i < 2; i++ {
		if err := session.Checkpoint(ctx); err != nil {
			return err
		}
	}
	// A WAL sender reloads between sending WAL and reading the answer to it. One that gets no answer has to go.
	lsn, err := session.emit(ctx, false)
	if err != nil {
		return err
	}
	const stale = `from pg_stat_replication where sync_priority > 0 and coalesce(flush_lsn < $1::pg_lsn, true)`
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if session.await(patient, `select count(*) = 0 `+stale, lsn) == nil {
		return nil
	}
	return session.await(ctx, `select count(pg_terminate_backend(pid)) = 0 `+stale, lsn)
}
