package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/names"
)

// create makes the cluster's first data directory.
func (t *task) create(ctx context.Context) error {
	password, err := appPassword()
	if err != nil {
		return err
	}
	if err := t.postgres.Init(ctx, password); err != nil {
		return err
	}
	t.self.Led = t.self.Record.Term
	return t.storeNewData(ctx, member.Whole)
}

func appPassword() (string, error) {
	password, err := os.ReadFile(filepath.Join(names.AppDir, names.KeyPassword))
	return string(password), err
}

// repair makes the data fit to follow the primary. From its first change until PostgreSQL finds the result
// consistent the member has no vote, whatever interrupts it.
func (t *task) repair(ctx context.Context, how member.Repair) error {
	config := t.config(t.step.Config)
	upstream := *config.Upstream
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
		err = t.clone(ctx, upstream)
	}
	if err != nil {
		return err
	}
	t.self.Repaired = time.Now().UTC()
	return t.storeNewData(ctx, member.Recovering)
}

func (t *task) clone(ctx context.Context, upstream postgres.Upstream) error {
	// A WAL volume that has outlived its data volume holds the WAL of a member that is no more.
	leftovers, err := filepath.Glob(t.walDir("m*"))
	for _, dir := range leftovers {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	if err != nil {
		return err
	}
	reached := func(percent int) { t.update(func(s *member.Self, _ time.Time) { s.Progress = percent / 10 * 10 }) }
	defer reached(0)
	return t.postgres.Clone(ctx, upstream, reached)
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
