package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// foundingRest is the longest pause between two attempts to get a cluster's first data.
const foundingRest = time.Minute

// founding is what a cluster's first data may come from, with the keys for that.
type founding struct {
	member.Founding
	other      *store
	importKeys *origin.Keys
}

func (a *agent) founding(self *member.Self) founding {
	f := founding{Founding: self.OfferedSettings.Founding, importKeys: a.ring.Load().Import}
	if from := f.Restore; from != nil {
		declared := from.Store
		if backup := self.OfferedSettings.Backup; declared == nil && backup != nil {
			declared = &backup.Store
		}
		if declared != nil {
			other := names.Cluster{Namespace: cmp.Or(from.Namespace, a.Cluster.Namespace), Name: from.Cluster}
			f.other = new(a.storeOf(other, *declared, a.ring.Load().Restore))
		}
	}
	return f
}

// found tries until it has data, or knows that an empty database is right. It never gives up in favour of one.
func (a assignment) found(ctx context.Context) member.Work {
	for rest := time.Second; ; {
		began := time.Now()
		work, err := a.seek(ctx)
		if err == nil || ctx.Err() != nil {
			return work
		}
		slog.Warn("cannot get the cluster's data", "error", err)
		a.tell(err.Error(), false)
		// An attempt that got far before it failed is dear, and unlikely to go better soon.
		sleep(ctx, max(rest, min(time.Since(began), foundingRest)), nil)
		rest = min(2*rest, foundingRest/6)
	}
}

func (a assignment) seek(ctx context.Context) (member.Work, error) {
	f := a.founding
	earlier, err := a.earlierLife(ctx)
	switch {
	case err != nil:
		return member.Work{}, err
	case earlier != nil:
		target := a.job.Target
		if target.Time.IsZero() {
			target.Life = cmp.Or(target.Life, earlier.String())
		}
		return a.recover(ctx, a.own.Client, target, "returning from the bucket")
	case f.Obstacle != "":
		return member.Work{}, errors.New("the bucket holds no backup of it, and " + f.Obstacle)
	case f.Import != nil:
		return a.take(ctx, *f.Import, f.importKeys)
	case f.Restore == nil:
		return member.Work{}, nil
	}
	client, err := f.other.open()
	if err != nil {
		return member.Work{}, err
	}
	return a.recover(ctx, client, f.Restore.Target, "restoring "+client.Cluster.String())
}

// earlierLife is the life in the cluster's own archive to return from, or nil on proof that there is none.
func (a assignment) earlierLife(ctx context.Context) (*bucket.Life, error) {
	if a.own == nil {
		return nil, nil
	}
	client, err := a.own.open()
	if err != nil {
		return nil, err
	}
	if a.snapshot().Work.Job != a.job.ID {
		a.tell("looking for an earlier life in the bucket", false)
	}
	survey, err := client.Survey(ctx)
	if err != nil {
		return nil, fmt.Errorf("waiting for the bucket, which may hold an earlier life: %w", err)
	}
	if known := a.founding.SystemID; known != "" {
		survey.Lives = slices.DeleteFunc(survey.Lives, func(l archiver.Life) bool { return l.SystemID != known })
	}
	life, past := survey.Latest(a.founding.Destroyed...)
	for _, later := range survey.Lives {
		// It is that one's data which is missed, and an older life's would only pass for it.
		if len(later.Windows) == 0 && later.Began.After(life.Window().Until) && !slices.Contains(a.founding.Destroyed, later.SystemID) {
			life, past = later, archiver.Unrestorable
		}
	}
	switch past {
	case archiver.Restorable:
		return &life.Life, nil
	case archiver.Unrestorable:
		return nil, fmt.Errorf("the bucket holds an earlier life (%s) with no complete backup, and pgkeel does not replace it with an empty one", life.Life)
	default:
		return nil, nil
	}
}
