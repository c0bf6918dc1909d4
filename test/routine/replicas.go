package routine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

var _ = register([]Scenario{
	{Name: "replica-fails", play: func(s *scene) {
		standby, volumes := s.Standbys[0], s.volumes()
		processes := s.Freeze(standby, rig.Everything)
		s.awaitOut(standby)
		s.Signal(processes, syscall.SIGKILL)
		s.midway()
		s.expectNoFailover()
		s.expectSameVolumes(volumes)
		s.said("Ready")
	}},
	{Name: "replica-lags", play: func(s *scene) {
		standby := s.Standbys[0]
		s.superuser(standby, "SELECT pg_wal_replay_pause()")
		for range 9 {
			s.Query(s.Primary, logFiller(32))
		}
		s.awaitOut(standby)
		s.said(standby.Name, "behind")
		s.superuser(standby, "SELECT pg_wal_replay_resume()")
		s.expectUndisturbed()
	}},
	{Name: "volume-corrupt", play: func(s *scene) {
		standby := s.Standbys[0]
		s.corrupt(standby)
		s.midway()
		s.said(standby.Name, "rejoined", "clone")
		s.expectNoFailover()
	}},
	{Name: "clone-interrupted", spec: "instances: 2", play: (*scene).interruptClone},
	{Name: "rewind-interrupted", play: (*scene).interruptRewind},
	// More WAL passes than the disk could hold, so the dead standby's slot has to be given up.
	{Name: "wal-gone", spec: "storage: {size: 512Mi}", play: func(s *scene) {
		standby := s.Standbys[0]
		processes := s.Freeze(standby, rig.Everything)
		s.awaitOut(standby)
		for range 10 {
			s.Query(s.Primary, logFiller(48))
			s.superuser(s.Primary, "CHECKPOINT")
		}
		s.AwaitCommit()
		s.Signal(processes, syscall.SIGKILL)
		s.midway()
		s.said(standby.Name, "rejoined", "clone")
		s.expectNoFailover()
	}},
	{Name: "slots-17", spec: `postgres: {image: "postgres:17", parameters: {wal_level: logical}}`, play: (*scene).failOverWithSlots},
	{Name: "slots-18", spec: `postgres: {parameters: {wal_level: logical}}`, play: (*scene).failOverWithSlots},
	{Name: "node-gone", WholeLab: true, spec: "rebuildAfter: 5s", play: (*scene).loseNode},
})

// awaitOut waits until a standby has left the read Services, with a commit that says so and writes that go on.
func (s *scene) awaitOut(standby rig.Pod) {
	for _, service := range []string{s.Cluster.ReadOnly(), s.Cluster.Read()} {
		s.Await(standby.Name+" to leave "+service, func(ctx context.Context) error {
			pods, err := s.Rig.Endpoints(ctx, rig.Namespace, service)
			return errors.Join(err, unless(!slices.Contains(pods, standby.Name), "it leads to %v", pods))
		})
	}
	s.said("Degraded", standby.Name)
	s.AwaitCommit()
}

func (s *scene) corrupt(pod rig.Pod) {
	s.Tamper(pod, func(root string) error {
		return os.WriteFile(filepath.Join(root, "pgdata", "global", "pg_control"), bytes.Repeat([]byte{0x55}, 8192), 0o600)
	})
}

func titled(title string) rig.Pick {
	return func(p lab.Process, _ []lab.Process) bool { return strings.Contains(p.Command, title) }
}

func (s *scene) interruptClone() {
	standby := s.Standbys[0]
	s.ballast(256)
	// A clone begins with a checkpoint, so it cannot slip by while there is none.
	checkpointer := s.Freeze(s.Primary, titled("checkpointer"))
	s.corrupt(standby)
	clone := s.Freeze(standby, titled("pg_basebackup"))
	s.Signal(checkpointer, syscall.SIGCONT)
	s.Await(standby.Name+" to show progress", func(ctx context.Context) error {
		s.Signal(clone, syscall.SIGCONT)
		s.Hold(5 * time.Millisecond)
		s.Signal(clone, syscall.SIGSTOP)
		health, err := s.Cluster.Health(ctx)
		underWay := func(i api.Instance) bool { return i.Name == standby.Name && i.Progress > 0 && i.Progress < 100 }
		return errors.Join(err, unless(slices.ContainsFunc(health.Instances, underWay), "it shows %+v", health.Instances))
	})
	s.Kill(standby, titled("pg_basebackup"))
	s.midway()
	s.said(standby.Name, "rejoined", "clone")
	s.expectNoFailover()
	s.awaitValue(s.Standbys, "SELECT count(*) FROM ballast", s.value(s.Primary, "SELECT count(*) FROM ballast"))
}

// diverge crashes the primary with a commit that no standby has.
func (s *scene) diverge() {
	senders := s.Freeze(s.Primary, titled("walsender"))
	s.Query(s.Primary, "SET synchronous_commit = local; CREATE TABLE stray ()")
	s.Crash()
	s.Signal(senders, syscall.SIGKILL)
}

func (s *scene) interruptRewind() {
	old := s.Primary
	s.Query(old, logFiller(96)) // for the rewind to copy, so that it can be caught at it
	s.diverge()
	s.Do(func() error {
		// Await would look too seldom.
		ctx, cancel := context.WithTimeout(s.Ctx, rig.Short)
		defer cancel()
		for rig.Sleep(ctx, 5*time.Millisecond) == nil {
			if _, err := s.Rig.Processes(ctx, old, titled("pg_rewind")); err == nil {
				return nil
			}
		}
		return fmt.Errorf("no pg_rewind was seen in %s", old.Name)
	})
	s.Kill(old, rig.Everything)
	s.said(old.Name, "rejoined", "clone")
	s.Settle()
	s.awaitValue(s.Pods(), "SELECT to_regclass('stray') IS NULL", "t")
}

func (s *scene) failOverWithSlots() {
	const feed = "SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'feed' AND synced AND NOT temporary AND invalidation_reason IS NULL"
	s.superuser(s.Primary, "SELECT pg_create_logical_replication_slot('feed', 'test_decoding', failover => true)")
	for _, standby := range s.Standbys {
		s.Await(standby.Name+" to have the logical slot", func(ctx context.Context) error {
			// A copy is kept only once the consumer has passed the point at which it was made.
			_, consumed := s.Cluster.Superuser(ctx, s.Primary,
				"SELECT pg_log_standby_snapshot(); SELECT count(*) FROM pg_logical_slot_get_changes('feed', NULL, NULL)")
			count, err := s.ask(ctx, standby, feed)
			return errors.Join(consumed, err, unless(count == "1", "it has none"))
		})
	}
	s.superuser(s.Primary, "CREATE TABLE news (item text); INSERT INTO news VALUES ('before the failover')")
	s.Crash()
	s.AwaitMove()
	s.midway()
	s.Settle()
	s.said("failover")
	s.awaitValue(s.Pods()[:1], "SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'physical' AND active", "2")
	s.awaitValue(s.Standbys, "SELECT count(*) > 0 FROM pg_replication_slots WHERE slot_type = 'physical'", "t")
	unread := s.superuser(s.Primary, "SELECT data FROM pg_logical_slot_get_changes('feed', NULL, NULL)")
	s.expect(strings.Contains(unread, "before the failover"), "the logical slot has skipped a change; it gives %q", unread)
}

func (s *scene) loseNode() {
	// Kubernetes takes 50 s to call a node lost, which is no wait on pgkeel.
	const unnoticed = 30 * time.Second
	standby := s.Standbys[0]
	old := s.volume(names.DataVolume, standby)
	s.expect(standby.Node != s.Primary.Node, "%s shares the primary's node", standby.Name)
	s.PowerOff(s.Node(standby))
	s.awaitOut(standby)
	s.Hold(unnoticed)
	fresh := s.awaitReplaced(old)
	s.expect(fresh.node != old.node, "the new volume is on %s again", old.node)
	s.midway()
	s.expectNoFailover()
	s.said(standby.Name, "node "+standby.Node+" is gone")
	s.awaitFreed(old)
	s.Lift()
	s.Do(func() error { return s.Rig.AwaitControllers(s.Ctx) })
}
