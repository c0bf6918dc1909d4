package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
)

// restoreMargin is the space, or else a tenth of the disk, that a restore leaves to the server beside it.
const restoreMargin = 256 << 20

// assignment is the duty to see the record's job through. It begins again when what it rests on changes.
type assignment struct {
	*agent
	job      record.Job
	own      *store
	founding founding
}

func (a *agent) assignment(self *member.Self) errand {
	job := self.Job()
	if job == nil {
		return nil
	}
	assignment := assignment{agent: a, job: *job, own: a.ownStore(self)}
	if job.Kind == record.Found {
		assignment.job.Request, assignment.founding = "", a.founding(self) // a cutover must not begin the import again
	}
	return assignment
}

func (a assignment) run(ctx context.Context) {
	var outcome member.Work
	var err error
	switch a.job.Kind {
	case record.Backup:
		outcome, err = a.backUp(ctx)
	case record.Restore:
		outcome, err = a.restore(ctx)
	case record.Found:
		outcome = a.found(ctx)
	default:
		err = fmt.Errorf("this agent knows no job of kind %q", a.job.Kind)
	}
	if err != nil {
		outcome = member.Work{Failure: err.Error()}
	}
	outcome.Job, outcome.Done = a.job.ID, true
	if ctx.Err() != nil {
		outcome = member.Work{}
	} else {
		slog.Info("the job is over", "job", a.job.Kind, "result", outcome.Note, "error", err)
	}
	a.update(func(s *member.Self, _ time.Time) { s.Work = outcome })
}

// tell says what the job is doing, and whether it waits for the primary to archive.
func (a assignment) tell(note string, awaits bool) {
	work := member.Work{Job: a.job.ID, Note: note, Awaits: awaits}
	if a.snapshot().Work != work {
		a.update(func(s *member.Self, _ time.Time) { s.Work = work })
		a.hurry.ring()
	}
}

// telling tells the archiver's progress, in steps of ten percent.
func (a assignment) telling(what string) func(archiver.Progress) {
	return func(progress archiver.Progress) {
		progress.Percent = progress.Percent / 10 * 10
		a.tell(what+": "+progress.String(), progress.Phase == archiver.Awaiting)
	}
}

func (a assignment) backUp(ctx context.Context) (member.Work, error) {
	client, err := a.own.open()
	if err != nil {
		return member.Work{}, err
	}
	life := a.snapshot().Record.Life()
	backup, err := client.Backup(ctx, archiver.BackupJob{Life: life, Socket: names.RunDir, Port: names.PostgresPort}, a.telling("backing up"))
	if err != nil {
		return member.Work{}, err
	}
	note := fmt.Sprintf("backed up %d MB in %.1f s", backup.Size>>20, backup.Ended.Sub(backup.Began).Seconds())
	if declared := a.snapshot().OfferedSettings.Backup; declared != nil {
		a.tell("deleting what is older than "+string(declared.Keep), false)
		if _, err := client.Prune(ctx, life, declared.Keep); err != nil {
			note += " (older backups could not be deleted: " + err.Error() + ")"
		}
	}
	return member.Work{Note: note}, nil
}

// restore stages an earlier state of this cluster.
func (a assignment) restore(ctx context.Context) (member.Work, error) {
	client, err := a.own.open()
	if err != nil {
		return member.Work{}, err
	}
	if err := a.flush(ctx); err != nil {
		return member.Work{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go a.guardRoom(ctx, cancel)
	r := a.snapshot().Record
	target := a.job.Target
	if target.Life == "" && target.Time.IsZero() {
		target.Life = r.Life().String()
	}
	work, err := a.recover(ctx, client, target, "restoring")
	if err == nil && work.Seed.SystemID != r.SystemID {
		err = errors.New("the target lies in " + work.Seed.Parent.String() + ", which is another database; start a new cluster from it")
	}
	return work, err
}

// flush has a running primary archive all its WAL: the target may be a moment ago, and the restore may be undone.
func (a assignment) flush(ctx context.Context) error {
	a.tell("archiving the remaining WAL", true)
	for before := a.snapshot().Archiving().Shipped; sleep(ctx, eagerLook, nil); {
		self := a.snapshot()
		switch archive := self.Archiving(); {
		case !self.Flowing(time.Now()):
			return nil
		case archive.Failing != "":
			return errors.New("the remaining WAL cannot be archived, so the restore could not be undone: " + archive.Failing)
		case archive.Shipped > before && archive.Backlog <= wal.SegmentSize:
			return nil
		}
	}
	return context.Cause(ctx)
}

// guardRoom ends a restore before it fills a disk under the server that runs there.
func (a assignment) guardRoom(ctx context.Context, stop context.CancelCauseFunc) {
	for sleep(ctx, eagerLook, nil) {
		for _, d := range a.disks {
			if size, free, err := d.Space(); err == nil && free < min(size/10, restoreMargin) {
				stop(fmt.Errorf("the %s volume of %s has no room for the backup beside its data; raise its size", d.name, a.Pod))
			}
		}
	}
}

// recover stages a point of an archive.
func (a assignment) recover(ctx context.Context, client archiver.Client, target bucket.Target, doing string) (member.Work, error) {
	self, stage := a.snapshot(), a.stage(a.job.ID)
	if err := stage.remove(); err != nil {
		return member.Work{}, err
	}
	job := archiver.RestoreJob{Target: target, Data: stage.data, WALDir: stage.wal, Parameters: self.OfferedSettings.Parameters}
	restored, err := client.Restore(ctx, job, a.telling(doing))
	if err != nil {
		return member.Work{}, errors.Join(err, stage.remove())
	}
	seed := member.Seed{SystemID: restored.SystemID, Timeline: restored.History.Timeline}
	note := fmt.Sprintf("restored %s to %s", restored.Parent.Life, restored.Parent.Fork.LSN)
	if client.Cluster == a.Cluster && a.own != nil && client.Store.URL == a.own.Store.URL {
		seed.Descent = record.Descent{Parent: restored.Parent.Life, Fork: restored.Parent.Fork}
	} else {
		note = fmt.Sprintf("restored %s to %s", client.Cluster, restored.Parent.Fork.LSN)
	}
	if !restored.LastCommit.IsZero() {
		note += ", with the commits until " + restored.LastCommit.UTC().Format(time.DateTime+" MST")
	}
	return member.Work{Note: note, Seed: seed}, nil
}
