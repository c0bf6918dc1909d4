package fault

import (
	"fmt"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/rig"
)

const buffers = "shared_buffers"

// changeFaults are routine work, on its own and with a crash in its middle.
var changeFaults = []Fault{
	{Name: "backup", Backups: With, Expect: Stays, inject: func(s *scene) { s.succeed(s.operate(api.TakeBackup)) }},
	{Name: "backup-crash", Backups: With, Expect: Moves, inject: func(s *scene) {
		s.operate(api.TakeBackup)
		s.holdBetween(0, 2*time.Second)
		s.Crash()
	}},
	{Name: "store-refusing", Backups: With, Expect: Stays, inject: func(s *scene) { s.storeIs(rig.Refusing) }},
	{Name: "store-hung-crash", Backups: With, Expect: Moves, inject: func(s *scene) {
		s.storeIs(rig.Hanging)
		s.holdBetween(0, provocation)
		s.Crash()
	}},
	{Name: "rollout", Expect: Commits, inject: func(s *scene) { s.awaitBuffers(s.changeBuffers()) }},
	{Name: "rollout-crash", Expect: Commits, inject: func(s *scene) {
		size := s.changeBuffers()
		s.holdBetween(time.Second, 5*time.Second)
		s.crashWhicheverLeads()
		s.awaitBuffers(size)
	}},
	{Name: "scaled-up", Expect: Commits, inject: func(s *scene) {
		s.scale(+1)
		s.look()
	}},
	{Name: "scaled-down", Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		s.scale(-1)
		s.look()
	}},
	{Name: "scaled-up-crash", Sizes: atLeast(2), Expect: Commits, inject: func(s *scene) {
		s.scale(+1)
		s.holdBetween(time.Second, 8*time.Second)
		s.Crash()
		s.look()
	}},
}

func (s *scene) operate(action api.Action, fields ...string) (name string) {
	s.Do(func() (err error) {
		name, err = s.Cluster.Operate(s.Ctx, action, fields...)
		return err
	})
	return name
}

// succeed waits for an Operation's success.
func (s *scene) succeed(operation string) {
	result := s.AwaitResult(operation)
	s.Do(func() error {
		if !result.Succeeded {
			return fmt.Errorf("%s failed: %s", operation, result.Message)
		}
		return nil
	})
}

func (s *scene) storeIs(mood rig.Mood) {
	s.OnLift(func() { s.subject.Shape.Gate.Set(rig.Sound) })
	s.subject.Shape.Gate.Set(mood)
}

func (s *scene) redeclare() {
	s.Do(func() error {
		_, err := s.Rig.Declare(s.Ctx, s.subject.Shape)
		return err
	})
}

// scale changes the number of instances until Lift.
func (s *scene) scale(by int) {
	resize := func(by int) {
		s.subject.Shape.Instances += by
		s.Cluster.Instances += by
		s.redeclare()
	}
	if s.Err == nil {
		s.OnLift(func() { resize(-by) })
		resize(by)
	}
}

// changeBuffers commits a new value of a parameter that needs a restart.
func (s *scene) changeBuffers() (size string) {
	if size = "24MB"; s.subject.Shape.Parameters[buffers] == size {
		size = "32MB"
	}
	s.Do(func() error { return s.subject.Set(s.Ctx, s.Rig, buffers, size) })
	return size
}

func (s *scene) awaitBuffers(size string) {
	s.Do(func() error { return s.Clients.AwaitSetting(s.Ctx, buffers, size) })
}

func (s *scene) crashWhicheverLeads() {
	health := s.AwaitHealth("to have a primary", func(h api.Health) bool { return h.Primary != "" })
	s.Kill(rig.Pod{Namespace: s.Primary.Namespace, Name: health.Primary, Container: s.Primary.Container}, rig.Postmaster)
}
