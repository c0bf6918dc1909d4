package fault

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

var standbyFaults = []Fault{
	{Name: "standby-killed", Sizes: atLeast(2), Expect: Stays, inject: func(s *scene) { s.Kill(s.Standbys[0], rig.Postmaster) }},
	{Name: "standby-volume-deleted", Sizes: atLeast(2), Expect: Stays, inject: func(s *scene) {
		s.Do(func() error { return s.Rig.DeleteWithClaim(s.Ctx, s.Standbys[0]) })
	}},
	{Name: "standby-behind", Scope: Network, Sizes: atLeast(3), Expect: Moves, inject: func(s *scene) {
		s.sever(s.Standbys[:1], one(s.Primary))
		s.AwaitCommit()
		s.Crash()
	}},
	// With three instances a failover needs every standby, so none can be left ahead of it.
	{Name: "standby-ahead-of-fork", Scope: Network, Sizes: atLeast(5), Expect: Moves, inject: func(s *scene) {
		minority := []rig.Pod{s.Primary, s.Standbys[0]}
		s.sever(minority, slices.Concat(s.besides(minority...), s.controllers()))
	}},
	{Name: "standby-just-restarted", Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		old := s.Find(s.Standbys[0], rig.Postmaster)
		s.Signal(old, syscall.SIGKILL)
		s.awaitEnd("the standby's postmaster", old)
		s.Find(s.Standbys[0], rig.Postmaster)
		s.holdBetween(0, 300*time.Millisecond)
		s.Crash()
	}},
	{Name: "standbys-stalled-by-query", Sizes: atLeast(2), Expect: Moves, inject: func(s *scene) {
		s.stallReplay()
		s.AwaitCommit()
		s.Crash()
	}},
	// The primary is lost together with every standby that has its last commits.
	{Name: "last-copies-lost", Scope: Network, Sizes: atLeast(2), Expect: Waits, inject: func(s *scene) {
		stale := s.Standbys[:s.Cluster.Instances/2]
		s.missing = s.besides(stale...)
		frozen := s.Freeze(stale[0], rig.Everything) // one of a pair would fail over if it were only cut off
		s.sever(stale, one(s.Primary))
		s.AwaitCommit()
		// They are frozen first and killed last, because a process that is killed comes back too soon.
		for _, pod := range s.missing {
			postmaster := s.Find(pod, rig.Postmaster)
			s.Freeze(pod, rig.Everything)
			s.OnLift(func() { s.Signal(postmaster, syscall.SIGKILL) })
		}
		s.Signal(frozen, syscall.SIGCONT)
	}},
}

// stallReplay holds a table on every standby, and drops it on the primary. The standbys go on receiving WAL,
// but replay none of it until PostgreSQL loses patience with the readers, after 30 s.
func (s *scene) stallReplay() {
	s.Query(s.Primary, "CREATE TABLE IF NOT EXISTS contested ()")
	for _, standby := range s.Standbys {
		s.Await("a reader on "+standby.Name, func(ctx context.Context) error {
			reader, err := s.Clients.At(standby).Connect(ctx)
			if err != nil {
				return err
			}
			s.OnLift(func() { _ = reader.Close(s.Ctx) })
			return reader.Exec(ctx, "BEGIN; SELECT FROM contested").Close()
		})
	}
	s.Query(s.Primary, "DROP TABLE contested")
	for _, standby := range s.Standbys {
		s.Await("replay to stall on "+standby.Name, func(ctx context.Context) error {
			waiters, err := s.Clients.At(standby).Query(ctx, "SELECT pid FROM pg_locks WHERE NOT granted")
			if err == nil && len(waiters) == 0 {
				err = errors.New("nothing waits for a lock")
			}
			return err
		})
	}
}
