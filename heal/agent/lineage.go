package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/importer"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/names"
)

// The data directories on a volume: the member's own, that of the lineage before, and one that a job stages.
const (
	dataDir     = names.DataDir + "/pgdata"
	asideDir    = dataDir + ".aside"
	stagePrefix = dataDir + ".staged-"
)

const (
	tidyInterval = 5 * time.Second
	// Data that was set aside goes once the new lineage has a backup and this long has passed, or once the disk is
	// that many percent full.
	asideLife = 24 * time.Hour
	asideRoom = 80
	// drainPatience bounds one attempt to archive the rest of its WAL.
	drainPatience = 5 * time.Minute
)

// place is a data directory and, if the pod has a WAL volume, its directory there.
type place struct{ data, wal string }

func (p place) remove() error {
	return errors.Join(os.RemoveAll(importer.StateFile(p.data)), os.RemoveAll(p.wal), os.RemoveAll(p.data))
}

func (a *agent) stage(job string) place { return place{stagePrefix + job, a.walDir(job)} }

// aside finds its WAL by the link, which is the one thing that says where that is.
func aside() place {
	wal, _ := os.Readlink(filepath.Join(asideDir, "pg_wal")) // it is no link where there is no WAL volume
	return place{asideDir, wal}
}

// walDir is named after the member and the lineage, so that a data directory never runs on another's WAL.
func (a *agent) walDir(lineage string) string {
	if len(a.disks) == 1 {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%s%s_%s", a.walPrefix(), a.id, lineage), "_")
}

func (a *agent) walPrefix() string {
	return filepath.Join(names.WALDir, a.Cluster.Namespace+"_"+a.Cluster.Name+"_")
}

func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// supersede moves the member on to the record's lineage. It can be interrupted anywhere and run again.
func (t *task) supersede() error {
	lineage := t.self.Record.Lineage
	stage := t.stage(lineage.ID)
	staged, err1 := exists(stage.data)
	present, err2 := exists(dataDir)
	err := errors.Join(err1, err2)
	// What is in the place of the data is the seed already, if that is this member's and has left the stage.
	if err == nil && present && (staged || !t.self.Sowed()) {
		if err = aside().remove(); err == nil {
			err = os.Rename(dataDir, asideDir)
		}
	}
	if err == nil && staged && t.self.Sowed() {
		err = errors.Join(os.Rename(stage.data, dataDir), os.RemoveAll(importer.StateFile(stage.data)))
	}
	if err := errors.Join(err, volume.Sync(names.DataDir)); err != nil {
		return err
	}
	t.postgres.WALDir, t.mislaid = stage.wal, ""
	t.update(func(s *member.Self, _ time.Time) { s.Log, s.Rest, s.Problem, s.Repair = nil, time.Time{}, "", "" })
	defer t.tidying.ring()
	return t.store(t.self.Superseded(time.Now()))
}

// tidy removes the data directories that have served their purpose.
func (a *agent) tidy(ctx context.Context) {
	var drained member.Aside
	for sleep(ctx, tidyInterval, a.tidying) {
		stages, err := filepath.Glob(stagePrefix + "*")
		self := a.snapshot() // after the listing, so that it knows of every job that is in there
		if self.Report(time.Now()).Data == member.Foreign || self.Lineage.ID != self.Record.Lineage.ID {
			continue
		}
		for _, dir := range stages {
			id, job := strings.TrimPrefix(dir, stagePrefix), self.Record.Job
			if id != self.Lineage.ID && (job == nil || job.ID != id) {
				err = errors.Join(err, a.stage(id).remove())
			}
		}
		if kept, _ := exists(asideDir); kept { // what cannot be seen cannot be tidied
			undrained := self.Lineage.Predecessor == self.ID && self.Aside != drained
			if undrained && a.drain(ctx, self) == nil {
				drained, undrained = self.Aside, false
			}
			if spent(self, undrained) {
				slog.Info("deleting the data that was set aside", "life", self.Aside.Life.String())
				err = errors.Join(err, aside().remove())
			}
		}
		if err != nil {
			slog.Warn("cannot tidy the volume", "error", err)
		}
	}
}

func spent(self *member.Self, undrained bool) bool {
	crowded := self.Volumes[names.DataVolume].Used > asideRoom || self.Volumes[names.WALVolume].Used > asideRoom
	replaced := time.Since(self.Aside.Since) > asideLife && !self.Archiving().LastBackup.IsZero()
	return self.Disk == member.DiskFull || self.Aside == member.Aside{} || !undrained && (crowded || replaced)
}

// drain archives the last commits of the life before, so that a restore can be undone without losing one.
func (a *agent) drain(ctx context.Context, self *member.Self) (err error) {
	defer func() {
		slog.Info("archiving the end of the life before", "life", self.Aside.Life.String(), "error", err)
	}()
	client, err := a.ownStore(self).open()
	if err != nil {
		return err
	}
	log := wal.Dir(filepath.Join(asideDir, "pg_wal"))
	end, _, err := log.End()
	if err != nil {
		return err
	}
	history, err := log.History(end.Timeline)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, drainPatience)
	defer cancel()
	return client.Drain(ctx, archiver.Source{Data: asideDir, Life: self.Aside.Life}, history, end.LSN)
}
