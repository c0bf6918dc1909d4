package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

// stopPatience is how long the last stop may take. With the wait for a handover it fits the pod's grace period.
const stopPatience = 40 * time.Second

func (t *task) run(ctx context.Context) error {
	if t.server != nil && !t.self.Server.Running && t.step.Kind != member.Store {
		t.server.Wait() // backends outlive their postmaster for a moment
	}
	switch t.step.Kind {
	case member.Store:
		return t.store(t.self.Due())
	case member.Tune:
		return t.tune(ctx)
	case member.Init:
		return t.create(ctx)
	case member.Supersede:
		return t.supersede()
	case member.Fence:
		return t.fence(ctx)
	case member.Follow:
		return t.follow(ctx)
	case member.Promote:
		return t.promote(ctx)
	case member.Resume:
		return t.resume(ctx)
	case member.Configure:
		return t.configure()
	case member.Confirm:
		return t.confirm(ctx)
	case member.Checkpoint:
		return t.checkpoint(ctx)
	case member.HandOver:
		t.server.HandOver(t.self.Settings.HangTimeout())
		t.exited(t.server)
		t.update(func(s *member.Self, _ time.Time) { s.HandedOver = t.self.Record.Version })
		return nil
	case member.Stop:
		t.poolers.Pause(ctx)
		t.server.Stop(stopPatience)
		t.exited(t.server)
		return nil
	case member.Rewind:
		return t.repair(ctx, member.ByRewind)
	case member.Clone:
		return t.repair(ctx, member.ByClone)
	default:
		return fmt.Errorf("%q is not a step to run", t.step.Kind)
	}
}

// store makes the volume's state durable, and only then known.
func (t *task) store(volume member.Volume) error {
	onDisk := volume
	onDisk.Data = cmp.Or(t.mislaid, volume.Data)
	if err := t.volume.Store(onDisk); err != nil {
		return err
	}
	t.timeout.Store(int64(volume.Settings.Timeout()))
	t.update(func(s *member.Self, now time.Time) { s.Stored(volume, now) })
	t.duties.ring()
	return nil
}

// tune takes the offered settings, but keeps the old tuning if PostgreSQL rejects the new.
func (t *task) tune(ctx context.Context) error {
	volume, before, running, refusal := t.self.Volume, t.self.Settings.Tuning, t.self.Server, ""
	volume.Settings = t.self.OfferedSettings
	if offered := volume.Settings.Tuning; !offered.Equal(before) {
		err := t.postgres.Check(ctx, offered.Parameters)
		if err == nil && running.Consistent {
			err = t.server.CheckHBA(ctx, offered.HBA, t.config(running.Config))
		}
		switch _, rejected := errors.AsType[postgres.Rejection](err); {
		case rejected:
			volume.Settings.Tuning, refusal = before, err.Error()
		case err != nil:
			return err
		case running.Consistent && !running.PendingRestart:
			volume.Proven = new(t.self.Tuning())
		}
	}
	t.update(func(s *member.Self, _ time.Time) {
		if s.Refusal = refusal; !volume.Settings.Equal(before) {
			s.Local.Unstartable = ""
		}
	})
	return t.store(volume)
}

func (t *task) fence(ctx context.Context) error {
	if t.self.Server.Running {
		patient, cancel := context.WithTimeout(ctx, t.self.Settings.Timeout())
		defer cancel()
		if err := t.server.CutOff(patient, t.config(t.self.Server.Config)); err != nil {
			t.kill()
			return err
		}
	}
	end, newest, err := t.postgres.WAL().End()
	t.update(func(s *member.Self, _ time.Time) {
		if err != nil {
			s.Failures++
			return
		}
		s.Fenced(&member.Log{End: end, Newest: newest})
	})
	return err
}

func (t *task) follow(ctx context.Context) error {
	primary, _ := t.self.Source()
	if err := t.recoverTo(ctx, primary.Lead.History); err != nil {
		return err
	}
	go t.server.Hurry()
	return nil
}

// recoverTo has PostgreSQL run as a standby that heads for that timeline, with the step's configuration.
func (t *task) recoverTo(ctx context.Context, target record.History) error {
	dropped, err := t.postgres.WAL().Aim(target)
	switch {
	case err != nil:
		return err
	case t.self.Server.Running && !dropped:
		if slices.Contains(target.Forks, t.self.Log.End) {
			t.server.Nudge() // it then asks for the new timeline at once, and not first for the nothing that is left of the old
		}
		return t.configure()
	case t.self.Server.Running:
		t.kill()
	}
	return t.start(ctx, postgres.Standby)
}

func (t *task) promote(ctx context.Context) error {
	end, term := t.self.Log.End, t.self.Record.Term
	// A newer timeline of which it has no record would become the parent, at a fork that it never reached.
	own, err := t.postgres.WAL().History(end.Timeline)
	if err != nil {
		return err
	}
	if err := t.recoverTo(ctx, own); err != nil {
		return err
	}
	t.update(func(s *member.Self, _ time.Time) { s.Log = nil })
	t.updateServer(t.server, func(s *member.Self, _ time.Time) { s.Writing(term) })
	history, err := t.server.Promote(end.Timeline, term)
	if err != nil {
		t.fail()
		return err
	}
	if !history.Contains(end) {
		// It would outrank, by its timeline, the members that have what it could not replay.
		t.fail()
		return errors.Join(fmt.Errorf("recovery ended at %s, short of %s", history.Begin(), end), t.storeData(member.Ruined))
	}
	t.lead(history)
	return nil
}

func (t *task) resume(ctx context.Context) error {
	history, err := t.postgres.WAL().History(t.self.Record.Term)
	if err != nil {
		return err
	}
	if err := t.start(ctx, postgres.Primary); err != nil {
		return err
	}
	if err := t.server.Ready(); err != nil {
		t.server.Wait()
		return err
	}
	t.lead(history)
	return nil
}

func (t *task) lead(history record.History) {
	t.updateServer(t.server, func(s *member.Self, now time.Time) { s.Leading(history, now) })
	t.look.ring()
	t.sweep.ring()
}

// configure notes the configuration first, so that a failure halfway leaves no stream that the agent is unaware of.
func (t *task) configure() error {
	retuned := stamp(t.step.Config) != stamp(t.self.Server.Config)
	t.updateServer(t.server, func(s *member.Self, _ time.Time) {
		s.Configured(t.step.Config)
		s.Server.Unassessed = s.Server.Unassessed || retuned
	})
	if t.step.Config.Upstream != (member.Upstream{}) {
		t.update(func(s *member.Self, _ time.Time) { s.Log = nil })
	}
	config := t.config(t.step.Config)
	if t.step.Config.Tuned != t.self.Server.Config.Tuned {
		_, _ = t.server.Floors(t.server.Alive(), config) // the chores try again, and say so if it fails
	}
	if err := t.server.Reload(config); err != nil {
		t.fail()
		return err
	}
	if retuned {
		t.sweep.ring()
	}
	t.look.ring()
	return nil
}

func (t *task) confirm(ctx context.Context) error {
	r, quorum := t.self.Record, t.config(t.step.Config).Quorum
	if r.Tightening() {
		if err := t.server.Tighten(ctx, quorum, r.Copies == 1, t.self.Settings.Timeout()); err != nil {
			return err
		}
	}
	if err := t.server.Commit(ctx, quorum); err != nil {
		return err
	}
	t.updateServer(t.server, func(s *member.Self, now time.Time) { s.Committed(r.Version, now) })
	t.duties.ring()
	return nil
}

// checkpoint makes two. The second writes what was changed during the first, and leaves the stop little to do.
func (t *task) checkpoint(ctx context.Context) error {
	session := t.server.Session()
	defer session.Close()
	for range 2 {
		if err := session.Checkpoint(ctx); err != nil {
			return err
		}
	}
	t.poolers.Pause(ctx) // in this step, which ends if the handover is called off
	if err := ctx.Err(); err != nil {
		return err
	}
	t.updateServer(t.server, func(s *member.Self, _ time.Time) { s.Server.Checkpointed = t.self.Record.Version })
	return nil
}

// config spells a configuration out for PostgreSQL.
func (t *task) config(c member.Config) postgres.Config {
	tuning := t.self.Tuning()
	config := postgres.Config{Open: c.Open, Hasty: c.Hasty, Parameters: tuning.Parameters, HBA: tuning.HBA, Room: c.Local.Room, Stamp: stamp(c)}
	for ordinal := range bits.Len16(c.Awaited) {
		if c.Awaited&(1<<ordinal) != 0 {
			config.Awaited = append(config.Awaited, postgres.Slot(ordinal))
		}
	}
	if u := c.Upstream; u != (member.Upstream{}) {
		config.Upstream = &postgres.Upstream{
			Address: u.Address, Term: u.Term, Name: record.StandbyName(t.self.ID, u.Term), Slot: postgres.Slot(names.Ordinal(t.Pod)),
		}
	}
	if r := t.self.Record; c.Enforces == r.Version {
		quorum := r.Enforced().Without(t.self.ID)
		config.Quorum = &postgres.Quorum{Count: quorum.Copies - 1}
		for _, voter := range quorum.Voters {
			config.Quorum.Standbys = append(config.Quorum.Standbys, record.StandbyName(voter.ID, r.Term))
		}
	}
	return config
}

// stamp tells apart the configurations that may differ in whether they need a restart.
func stamp(c member.Config) string {
	return fmt.Sprint(c.Tuned, c.Local.Floors, c.Local.Unstartable != "")
}
