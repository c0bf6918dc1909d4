package routine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/status"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

const withWAL = "storage: {size: 512Mi, wal: {size: 512Mi}}"

// These are about space, the WAL volume and speed.
var _ = register([]Scenario{
	{Name: "data-disk-full", Quick: true, spec: "storage: {size: 512Mi}", play: func(s *scene) {
		s.runOutOfSpace(names.DataVolume, "storage.size", "storage: {size: 1Gi}")
	}},
	{Name: "wal-disk-full", spec: withWAL, play: func(s *scene) {
		s.runOutOfSpace(names.WALVolume, "storage.wal.size", "storage: {wal: {size: 1Gi}}")
	}},
	{Name: "max-size", spec: "{instances: 2, storage: {size: 512Mi, maxSize: 900Mi}}", play: func(s *scene) {
		for _, size := range []string{"768Mi", "900Mi"} {
			s.fill(names.DataVolume, 85)
			s.midway()
			s.said("growing the data volumes", "to "+size)
			s.awaitSize(names.DataVolume, size)
		}
		s.fill(names.DataVolume, 85)
		s.awaitWarning("full", "storage.size")
		s.Hold(temptation)
		s.awaitSize(names.DataVolume, "900Mi")
		s.expectUndisturbed()
	}},
	{Name: "wal-volume", spec: "{instances: 2, " + withWAL + "}", play: func(s *scene) {
		s.expectWALApart()
		s.Crash()
		s.AwaitMove()
		s.midway()
		s.Settle()
		s.expectWALApart()
		s.refused("storage: {wal: null}", "spec.storage.wal", "cannot be removed")
	}},
	// The StatefulSet makes such pods in the order of their ordinals only, so the primary need not be last.
	{Name: "wal-volume-added", play: func(s *scene) {
		old := s.volumes()
		s.change("storage: {wal: {size: 512Mi}}")
		s.awaitEachInTurn()
		s.Settle()
		s.said("moving to new storage")
		s.awaitFreed(old...)
		s.expectWALApart()
	}},
	{Name: "wal-volume-empty", spec: withWAL, play: func(s *scene) {
		old, wal := s.Primary, s.volume(names.WALVolume, s.Primary)
		s.Tamper(old, func(string) error {
			entries, err := filepath.Glob(filepath.Join(wal.disk.Path(), "*"))
			for _, entry := range entries {
				err = errors.Join(err, os.RemoveAll(entry))
			}
			return err
		})
		s.AwaitMove()
		s.midway()
		s.said(old.Name, "rejoined", "clone")
		s.Settle()
		s.expectWALApart()
	}},
	{Name: "slow-fsync", spec: "instances: 1", play: (*scene).slowFsyncDown},
	{Name: "nfs-class", spec: "{instances: 1, storage: {provisioner: " + lab.Provisioner + ", parameters: {protocol: nfs}}}", play: func(s *scene) {
		s.awaitWarning("NFS", "fsync")
	}},
})

// runOutOfSpace fills a kind of volume. Status must name the field to raise, and the commit that does must be enough.
func (s *scene) runOutOfSpace(kind, field, cure string) {
	s.fill(kind, 85)
	s.said("warning: ", "full", field)
	s.AwaitCommit()

	s.mark()
	s.fill(kind, 100)
	s.Do(func() error {
		// PostgreSQL has some WAL files ready, and notices only once it has used them up.
		ctx, cancel := context.WithTimeout(s.Ctx, 2*temptation)
		defer cancel()
		_, err := s.ask(ctx, s.Primary, logFiller(256))
		return unless(err != nil, "the full disk took 256 MB of WAL")
	})
	s.said("is full", field)
	s.expectNoCrashLoop()
	s.change(cure)
	s.awaitSize(kind, "1Gi")
	s.expectUndisturbed()
	s.awaitReport("to warn no more", func(r status.Report) bool { return !strings.Contains(strings.Join(r.Warnings, " "), "full") })
}

func (s *scene) expectNoCrashLoop() {
	seen := map[int]bool{}
	for range 100 {
		if postmaster, err := s.Rig.Processes(s.Ctx, s.Primary, rig.Postmaster); err == nil {
			seen[postmaster[0].Pid] = true
		}
		s.Hold(temptation / 100)
	}
	s.expect(len(seen) <= 2, "PostgreSQL was started %d times in a row on the full disk", len(seen))
}

// expectWALApart fails unless each instance has its WAL on its WAL volume, and none beside the data.
func (s *scene) expectWALApart() {
	for _, pod := range s.Pods() {
		data, wal := s.volume(names.DataVolume, pod), s.volume(names.WALVolume, pod)
		s.Do(func() error {
			target, err := os.Readlink(filepath.Join(data.disk.Path(), "pgdata", "pg_wal"))
			if err != nil {
				return err
			}
			within, apart := strings.CutPrefix(target, names.WALDir)
			segments, err := filepath.Glob(filepath.Join(wal.disk.Path(), within, strings.Repeat("[0-9A-F]", 24)))
			return errors.Join(err, unless(apart && len(segments) > 0, "%s has its WAL in %s, and %d files on %s", pod.Name, target, len(segments), wal.claim))
		})
	}
}

func (s *scene) slowFsyncDown() {
	const stall = 300 * time.Millisecond
	fsync := func(instances []api.Instance) (p99 time.Duration) {
		for _, instance := range instances {
			p99, _ = time.ParseDuration(instance.Volumes[names.DataVolume].Fsync)
		}
		return p99
	}
	disk := s.Disk(s.Primary)
	s.Await(s.Cluster.Name+" to warn of its slow disk", func(ctx context.Context) error {
		if err := hiccup(ctx, disk, stall); err != nil {
			return err
		}
		health, err := s.Cluster.Health(ctx)
		warned := slices.ContainsFunc(health.Warnings, func(warning string) bool { return strings.Contains(warning, "fsync") })
		return errors.Join(err, unless(warned && fsync(health.Instances) >= 10*time.Millisecond, "it reports %v and %q", fsync(health.Instances), health.Warnings))
	})
	s.Kubectl("wait", "postgrescluster", s.Cluster.Name, "--namespace", rig.Namespace, "--for=jsonpath={.status.instances[0].volumes.data.fsync}")
	s.awaitWarning("fsync")
	s.expectUndisturbed()
}

func (s *scene) awaitWarning(words ...string) {
	s.awaitReport("to warn of "+words[0], func(r status.Report) bool {
		return slices.ContainsFunc(r.Warnings, func(warning string) bool { return hasAll(warning, words...) })
	})
}

func hiccup(ctx context.Context, disk *lab.Disk, length time.Duration) error {
	return errors.Join(disk.Freeze(), rig.Sleep(ctx, length), disk.Thaw())
}
