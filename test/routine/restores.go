package routine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/rig"
)

// These bring data back from the archive.
var _ = register([]Scenario{
	{Name: "restore-copy", spec: "instances: 1", prepare: (*scene).useStore, play: func(s *scene) {
		s.AwaitArchived()
		moments := []moment{s.now("time"), s.now("lsn"), s.now("point")}
		s.operate(api.TakeBackup) // which is too late for any of them
		s.Settle()
		s.AwaitArchived()
		for _, m := range moments {
			s.expectCopy(s.copyAt(m), m)
		}
		s.expectUndisturbed()
	}},
	{Name: "restore-in-place", Quick: true, spec: "instances: 2", prepare: (*scene).useStore, play: func(s *scene) {
		s.AwaitArchived()
		first, second, last := s.now("lsn"), s.now("point"), s.now("time")
		s.restore(second)
		s.restore(first)
		s.restore(last) // which undoes both
		s.expectRestorable()
	}},
	{Name: "restore-refused", spec: "instances: 2", prepare: (*scene).useStore, play: (*scene).failToRestore},
	{Name: "restore-killed", spec: "instances: 2", prepare: (*scene).useStore, play: func(s *scene) {
		s.AwaitArchived()
		m := s.now("time")
		result := s.interrupt(record.Restore, api.Restore, m.field(), s.token())
		s.expect(result.Succeeded, "it failed: %s", result.Message)
		s.expectBackAt(m)
	}},
	{Name: "name-reused", spec: "instances: 1", prepare: (*scene).useStore, play: func(s *scene) {
		s.archived()
		before := s.Health
		s.finish()
		s.destroy()
		s.create()
		s.expect(s.Health.SystemID != before.SystemID, "system %s has come back", before.SystemID)
		s.awaitValue(s.Pods(), "SELECT to_regclass('marks') IS NULL", "t")
		s.expectBackups(1)
		s.expectRestorable()
	}},
	{Name: "rebirth", Alone: true, spec: "instances: 2", prepare: (*scene).useStore, play: func(s *scene) {
		s.beReborn(func() error { return s.Rig.Raze(s.Ctx) })
	}},
})

// Rebirth destroys the whole Kubernetes cluster. It is not in the catalogue, because it needs a lab of its own.
var Rebirth = Scenario{Name: "reborn", WholeLab: true, prepare: (*scene).useStore, play: func(s *scene) {
	s.beReborn(func() error {
		if err := errors.Join(s.gate.Close(), s.Rig.ReplaceLab(s.Ctx)); err != nil {
			return err
		}
		return s.gate.Reopen()
	})
}}

func (m moment) field() string { return "target: {" + m.target + "}" }

func (s *scene) restore(m moment) {
	s.operate(api.Restore, m.field(), s.token())
	s.expectBackAt(m)
}

// expectBackAt finds the moment's rows on every instance, through the same Service and with the same password.
func (s *scene) expectBackAt(m moment) {
	if s.Err != nil {
		return
	}
	s.Clients.Rewind(m.rows)
	s.write(s.Primary)
	s.Settle()
	s.awaitValue(s.Pods(), listMarks, m.marks)
}

func (s *scene) failToRestore() {
	from := s.AwaitArchived().Window().From
	good := s.now("time")
	marks := s.value(s.Primary, listMarks)
	for _, attempt := range []struct {
		target string
		store  rig.Mood
	}{
		{fmt.Sprintf("time: %q", from.Add(-time.Hour).Format(time.RFC3339)), rig.Sound},
		{"lsn: FF/0", rig.Sound},
		{"point: never made", rig.Sound},
		{good.target, rig.Damaging},
		{good.target, rig.Losing},
	} {
		s.storeIs(attempt.store)
		name := s.request(api.Restore, moment{target: attempt.target}.field(), s.token())
		result := s.AwaitResult(name)
		s.expect(strings.Contains(result.Message, "untouched"), "a restore to %s: %+v", attempt.target, result)
		s.said(name, "failed")
		s.storeIs(rig.Sound)
		s.expectUndisturbed()
		s.awaitValue(s.Pods(), listMarks, marks)
	}
}

// beReborn loses all but Git and the bucket, and pushes nothing until the rows are back.
func (s *scene) beReborn(disaster func() error) {
	s.Clients.Stop() // what has not been archived is lost with the last volume
	end := s.archived()
	s.OnLift(func() { s.install() })
	s.Do(disaster)

	s.storeIs(rig.Refusing)
	s.mark()
	s.install()
	s.Do(func() error { return s.Rig.GiveStoreKeys(s.Ctx) })
	waiting := func(h api.Health) bool { return h.Phase == api.Creating && strings.Contains(h.Message, "AccessDenied") }
	s.AwaitHealth("to wait for the bucket", waiting)
	s.Hold(temptation)
	s.AwaitHealth("to go on waiting", waiting)

	s.storeIs(rig.Sound)
	s.Do(func() error { return s.Clients.Reconnect(s.Ctx) })
	before := s.Health
	s.expectBackAt(end)
	s.expect(before.SystemID == s.Health.SystemID, "system %s came back as %s", before.SystemID, s.Health.SystemID)
	s.said("Ready")
	s.expectRestorable()
}
