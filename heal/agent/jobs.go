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
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
)

// flushPatience is how long a restore waits for the primary to archive the rest of its WAL.
const flushPatience = 10 * time.Second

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
	a.flush(ctx)
	survey, err := client.Survey(ctx)
	if err != nil {
		return member.Work{}, err
	}
	r := a.snapshot().Record
	life, _ := survey.Find(r.Life()) // without it there is no size to go by
	if err := a.roomFor(life.Backups); err != nil {
		return member.Work{}, err
	}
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

// flush has the primary close its segment, so that a target of a moment ago is in the archive.
func (a assignment) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	before := a.snapshot().Archiving()
	a.tell("archiving the remaining WAL", true)
	for before.Shipped != 0 && before.Failing == "" && a.snapshot().Archiving().Shipped == before.Shipped && sleep(ctx, eagerLook, nil) {
	}
}

// roomFor refuses early what would fill the disk under a running server.
func (a assignment) roomFor(backups []archiver.Backup) error {
	_, free, err := a.disks[0].Space()
	for _, backup := range backups {
		if backup.Size+reserve < free {
			return nil
		}
		err = fmt.Errorf("%s has no room for the backup beside its data; raise storage.size", a.Pod)
	}
	return err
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
