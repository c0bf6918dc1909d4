package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// create makes the cluster's first data directory.
func (t *task) create(ctx context.Context) error {
	if err := t.postgres.Init(ctx); err != nil {
		return err
	}
	t.self.Led = t.self.Record.Term
	return t.storeNewData(ctx, member.Whole)
}

// repair makes the data fit to follow the primary. From its first change until PostgreSQL finds the result
// consistent the member has no vote, whatever interrupts it.
func (t *task) repair(ctx context.Context, how member.Repair) error {
	config := t.config(t.step.Config)
	upstream := *config.Upstream
	if how == member.ByClone && t.self.PrefersBackup() {
		how = member.ByBackup
	}
	t.update(func(s *member.Self, _ time.Time) { s.Repair = how })
	patient, cancel := context.WithTimeout(ctx, t.self.Settings.HangTimeout())
	defer cancel()
	if err := t.postgres.Reach(patient, upstream, how == member.ByRewind); err != nil {
		// Then it may have been the network, and not the data, that kept the member from following.
		t.update(func(s *member.Self, _ time.Time) { s.Repair, s.Failures = t.self.Repair, 0 })
		return err
	}

	if err := t.storeData(member.Ruined); err != nil {
		return err
	}
	var err error
	if how == member.ByRewind {
		err = t.postgres.Rewind(ctx, upstream, config)
	} else {
		err = t.copy(ctx, upstream, how)
	}
	if err != nil {
		return err
	}
	t.self.Repaired = time.Now().UTC()
	return t.storeNewData(ctx, member.Recovering)
}

func (t *task) copy(ctx context.Context, upstream postgres.Upstream, how member.Repair) error {
	// A WAL volume that has outlived its data volume holds the WAL of a member that is no more.
	leftovers, err := filepath.Glob(t.walPrefix() + "m*")
	for _, dir := range leftovers {
		if !strings.HasPrefix(dir, t.walPrefix()+string(t.id)) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	if err != nil {
		return err
	}
	reached := func(percent int) { t.update(func(s *member.Self, _ time.Time) { s.Progress = percent / 10 * 10 }) }
	defer reached(0)
	if how == member.ByBackup {
		return t.fetch(ctx, reached)
	}
	return t.postgres.Clone(ctx, upstream, reached)
}

// fetch takes the data from the archive, which spares the primary. It gets one attempt.
func (t *task) fetch(ctx context.Context, reached func(percent int)) error {
	t.update(func(s *member.Self, _ time.Time) { s.Fetched = true })
	client, err := t.ownStore(t.self).open()
	if err := errors.Join(err, place{dataDir, t.postgres.WALDir}.remove()); err != nil {
		return err
	}
	primary, _ := t.self.Source()
	_, err = client.Restore(ctx, archiver.RestoreJob{
		Target: bucket.Target{Life: t.self.Record.Life().String()}, Standby: &primary.Lead.History,
		Data: dataDir, WALDir: t.postgres.WALDir, Parameters: t.self.Tuning().Parameters,
	}, func(progress archiver.Progress) {
		if progress.Phase == archiver.Copying {
			reached(progress.Percent)
		}
	})
	return err
}

func (t *task) storeNewData(ctx context.Context, data member.Data) error {
	control, err := t.postgres.Control(ctx)
	if err != nil {
		return err
	}
	t.self.SystemID = control.SystemID()
	t.update(func(s *member.Self, _ time.Time) { s.Died, s.Failures, s.Problem = false, 0, "" })
	return t.storeData(data)
}

func (t *task) storeData(data member.Data) error {
	t.update(func(s *member.Self, _ time.Time) { s.Log = nil })
	t.self.Data, t.mislaid = data, ""
	return t.store(t.self.Volume)
}
