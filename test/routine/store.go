package routine

import (
	"fmt"

	"github.com/pgkeel/pgkeel/test/rig"
)

// useStore gives the spec a backup, through a gate of the scene's own.
func (s *scene) useStore() { s.amend(s.openStore(false)) }

// openStore opens the scene's gate, and returns the change that makes a spec use it.
func (s *scene) openStore(secure bool) (change string) {
	s.Do(func() error { return s.Rig.GiveStoreKeys(s.Ctx) })
	s.Do(func() (err error) {
		if s.gate, err = s.Rig.OpenGate(s.Ctx, secure); err == nil {
			change = "backup: " + s.gate.Store()
		}
		return err
	})
	s.OnLift(func() { s.Do(s.gate.Close) })
	return change
}

// storeIs changes how the store treats this cluster.
func (s *scene) storeIs(mood rig.Mood) {
	if s.gate != nil {
		s.gate.Set(mood)
	}
}

func (s *scene) secret(name string, data map[string]string) {
	s.OnLift(func() { s.Kubectl("delete", "secret", name, "--namespace", rig.Namespace, "--ignore-not-found") })
	s.Do(func() error { return s.Rig.ApplySecret(s.Ctx, name, data) })
}

// moment is a point to which a cluster may be restored, with what it must then hold.
type moment struct {
	// target is the point as a spec or an Operation gives it.
	target string
	// rows were acknowledged before it, and marks are exactly those made before it.
	rows  []int64
	marks string
}

const listMarks = "SELECT string_agg(name, ',' ORDER BY made) FROM marks"

func (s *scene) leaveMark(name string) {
	s.Query(s.Primary, fmt.Sprintf("CREATE TABLE IF NOT EXISTS marks (name text, made serial); INSERT INTO marks VALUES ('%s')", name))
}

// now is the present as a target of that kind: time, lsn or point. A later mark shows up a restore that overshoots.
func (s *scene) now(kind string) (m moment) {
	s.AwaitCommit()
	s.leaveMark(kind)
	m.rows, m.marks = s.acknowledged(), s.value(s.Primary, listMarks)
	m.target = fmt.Sprintf("%s: %q", kind, s.superuser(s.Primary, map[string]string{
		"time":  "SELECT to_json(clock_timestamp()) #>> '{}'",
		"lsn":   "SELECT pg_current_wal_lsn()",
		"point": "SELECT name FROM concat('before the sale ', pg_current_wal_lsn()) name, pg_create_restore_point(name)",
	}[kind]))
	s.leaveMark("after " + kind)
	return m
}

func (s *scene) acknowledged() []int64 {
	if s.Err != nil {
		return nil
	}
	return s.Clients.Ledger.Acknowledged()
}

// archived is the archive's end, once that holds all that was acknowledged so far.
func (s *scene) archived() moment {
	s.leaveMark("end")
	m := moment{rows: s.acknowledged(), marks: s.value(s.Primary, listMarks)}
	s.AwaitArchived()
	return m
}

// copyAt is a cluster of one instance, not yet declared, that starts from the scene's backup.
func (s *scene) copyAt(m moment) *scene {
	s.copies++
	c := s.suite.scene(s.Ctx, s.Cluster.Name+"-c"+fmt.Sprint(s.copies), s.dice)
	if c.Err = s.Err; c.Err == nil {
		c.amend(fmt.Sprintf("{instances: 1, restore: {cluster: %s, store: %s, %s}}", s.Cluster.Name, s.gate.Store(), m.target))
	}
	return c
}

// expectCopy creates the copy, compares it with the moment, and destroys it.
func (s *scene) expectCopy(c *scene, m moment) {
	if s.Err != nil {
		return
	}
	c.create()
	c.awaitValue(c.Pods(), listMarks, m.marks)
	s.Err = c.Err
	s.ExpectRows(c.Clients, c.Primary, m.rows)
	c.Err = s.Err
	c.end()
	s.Err = c.Err
}

// expectRestorable shows that the archive holds every row acknowledged so far.
func (s *scene) expectRestorable() {
	end := s.archived()
	s.expectCopy(s.copyAt(end), end)
}
