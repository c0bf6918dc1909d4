package routine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/rig"
	"github.com/pgkeel/pgkeel/test/s3"
)

// These fill the archive. Each shows by a restore that it was worth it.
var _ = register([]Scenario{
	{Name: "backup-on", Quick: true, spec: "instances: 2", play: (*scene).turnBackupsOn},
	{Name: "backup-schedule", spec: "instances: 1", prepare: (*scene).useStore, play: (*scene).backUpAndVerifyOnSchedule},
	{Name: "backup-paused", spec: "instances: 1", prepare: (*scene).useStore, play: (*scene).pauseBackups},
	{Name: "backup-encrypted", spec: "instances: 1", play: (*scene).encryptBackups},
	{Name: "backup-failovers", Quick: true, prepare: (*scene).useStore, play: (*scene).archiveAcrossFailovers},
	{Name: "backup-killed", spec: "instances: 2", prepare: (*scene).useStore, play: (*scene).interruptBackup},
	{Name: "store-hung", prepare: (*scene).useStore, play: (*scene).endureHungStore},
	{Name: "rebuild-from-backup", spec: "instances: 2", prepare: (*scene).useStore, play: func(s *scene) {
		standby := s.Standbys[0]
		s.AwaitArchived()
		s.mark()
		s.corrupt(standby)
		s.said(standby.Name, "rejoined", "a backup")
		s.expectNoFailover()
		s.expect(s.gate.Read() > 0, "nothing was read from the store")

		s.storeIs(rig.Damaging)
		s.mark()
		s.corrupt(standby)
		s.said(standby.Name, "rejoined", "a clone")
		s.expectNoFailover()
	}},
})

func (s *scene) turnBackupsOn() {
	started := s.started()
	s.change(s.openStore(false))
	s.awaitReport("to show a backup and a window", func(r status.Report) bool {
		return !r.LastBackup().IsZero() && !r.Archive.RestorableFrom.IsZero()
	})
	s.expectUndisturbed()
	if !s.shaken {
		s.said("back", " on "+s.Standbys[0].Name)
		s.expectNoRestartSince(started)
	}
	s.expectBackups(1)
	s.operate(api.TakeBackup)
	s.expectBackups(2)
	s.expectRestorable()
}

func (s *scene) expectBackups(count int) {
	life := s.AwaitArchived()
	s.expect(len(life.Backups) == count && len(life.Windows) == 1, "want %d backups in one window, and the bucket holds %+v", count, life)
}

func (s *scene) backUpAndVerifyOnSchedule() {
	first := s.AwaitArchived().LastBackup()
	s.refused(`backup: {schedule: "0 0 2 * * *"}`, "schedule", "six fields")
	s.change(`backup: {schedule: "* * * * *", verify: "* * * * *", timeZone: Asia/Kathmandu}`)
	s.Hold(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	s.awaitReport("to show a later backup", func(r status.Report) bool { return r.LastBackup().After(first) })
	s.said("backup verified")

	s.storeIs(rig.Damaging)
	s.Hold(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	s.said("backup verification failed")
	s.storeIs(rig.Sound)
	s.change("backup: {schedule: null, verify: null}")
	s.Await("the scratch pod and its claim to go", func(ctx context.Context) error {
		left, err := s.Rig.Kubectl(ctx, "get", "pods,persistentvolumeclaims", "--namespace", rig.Namespace, "--output=name")
		if err != nil {
			return err
		}
		return unless(!strings.Contains(left, s.Cluster.Name+"-verify"), "there are %s", left)
	})
	s.expectUndisturbed()
}

func (s *scene) pauseBackups() {
	flag := func(subject string, content []byte) {
		s.mark()
		s.Do(func() error {
			_, err := s.Rig.Git.Push(s.Ctx, s.Cluster.Name+": "+subject, rig.Files{rig.Path + "/" + pause.File(s.Cluster.Cluster): content})
			return err
		})
	}
	s.expectBackups(1)
	s.OnLift(func() { flag("Resume", nil) })
	flag("Pause", []byte("reason: stocktaking\n"))
	s.said("paused")
	name := s.request(api.TakeBackup)
	s.Hold(temptation)
	s.expectBackups(1) // which also waits for the latest WAL
	flag("Resume", nil)
	s.said(name, "succeeded")
	s.expectBackups(2)
}

// encryptBackups also has a private authority, and keys under other names.
func (s *scene) encryptBackups() {
	identity, err := age.GenerateX25519Identity()
	s.Do(func() error { return err })
	change, name := s.openStore(true), s.Cluster.Name+"-store"
	if s.Err != nil {
		return
	}
	s.secret(name, map[string]string{"id": s3.ID, "key": s3.Secret, "ca.crt": string(s.gate.CA), "age.key": identity.String()})
	access := fmt.Sprintf("credentials: {secret: %s, idKey: id, secretKey: key}, ca: {secret: %[1]s}", name)
	encryption := fmt.Sprintf("encryption: {secret: %s}", name)
	s.amend(change)
	s.change(fmt.Sprintf("backup: {%s, %s}", access, encryption))

	end := s.archived()
	c := s.copyAt(end)
	c.amend("restore: {store: {" + access + "}}")
	c.push("Declare with no key")
	c.said("encrypted")
	c.amend("restore: {store: {" + encryption + "}}")
	s.expectCopy(c, end)
}

// archiveAcrossFailovers loses each primary with WAL that it never archived.
func (s *scene) archiveAcrossFailovers() {
	s.expectBackups(1)
	s.Crash()
	s.AwaitMove()
	s.Settle()

	s.storeIs(rig.Refusing)
	s.Query(s.Primary, logFiller(24))
	s.superuser(s.Primary, "CHECKPOINT")
	s.Crash()
	s.AwaitMove()
	s.midway()
	s.Settle()
	for range 2 { // they would recycle all WAL that nothing holds
		s.superuser(s.Primary, "SELECT pg_switch_wal(); CHECKPOINT")
	}
	s.storeIs(rig.Sound)
	s.expectBackups(1) // a second would hide a hole
	s.expectRestorable()
}

// awaitJob waits until the record names the pod that does a job of that kind.
func (s *scene) awaitJob(kind record.JobKind) (worker rig.Pod) {
	s.Await(fmt.Sprintf("a %s of %s to begin", kind, s.Cluster.Name), func(ctx context.Context) error {
		r, err := s.Cluster.Protocol(ctx)
		if err != nil || !r.Doing(kind) {
			return fmt.Errorf("the record's job is %+v (%w)", r.Job, err)
		}
		worker = s.Pods()[slices.IndexFunc(s.Pods(), func(pod rig.Pod) bool { return pod.Name == r.Job.Member.Pod })]
		return nil
	})
	return worker
}

// interrupt kills a job's agent and both leaders while the store holds the job up, and returns how it ends.
func (s *scene) interrupt(kind record.JobKind, action api.Action, fields ...string) api.Result {
	s.storeIs(rig.Hanging)
	name := s.request(action, fields...)
	s.Kill(s.awaitJob(kind), rig.First)
	s.killLeader("heal")
	s.killLeader("sync")
	s.storeIs(rig.Sound)
	return s.AwaitResult(name)
}

// interruptBackup allows the Operation to fail, but not to count a backup that is not there.
func (s *scene) interruptBackup() {
	s.expectBackups(1)
	result := s.interrupt(record.Backup, api.TakeBackup)
	s.note("the interrupted backup: %s", result.Message)
	s.Settle()
	if !result.Succeeded {
		s.operate(api.TakeBackup)
		s.Settle()
	}
	s.expectBackups(2)
	s.expectRestorable()
}

// endureHungStore leaves the store hung throughout, so nothing that it sees happen can have waited for the store.
func (s *scene) endureHungStore() {
	s.expectBackups(1)
	s.storeIs(rig.Hanging)
	s.Query(s.Primary, logFiller(16))
	s.mark()
	s.Crash()
	s.AwaitMove()
	s.said("failover")
	s.Settle()

	old, deleted := s.Primary, time.Now()
	s.Delete(old)
	s.awaitNewPods(old) // in less time than the grace period, after which it would be killed
	s.note("the primary's pod was replaced in %.1f s", time.Since(deleted).Seconds())
	s.said("switchover " + old.Name)
	s.Settle()

	s.said("warning: ", "archiving fails")
	s.awaitReport("to say that archiving fails", status.Report.Unprotected)
	s.storeIs(rig.Sound)
	s.awaitReport("to warn no more", func(r status.Report) bool { return !r.Unprotected() })
	s.expectBackups(1)
	s.expectRestorable()
}
