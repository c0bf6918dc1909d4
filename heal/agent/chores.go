package agent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/names"
)

const choreInterval = 5 * time.Second

// chores is the upkeep of one server, on which no failover waits.
type chores struct {
	*agent
	server  *postgres.Server
	session *postgres.Session
	// floored is the tuning whose limits were last compared with the primary's.
	floored *member.Tuning
}

func (a *agent) doChores(server *postgres.Server) {
	c := chores{agent: a, server: server, session: server.Session()}
	defer c.session.Close()
	for wait := time.Duration(0); sleep(server.Alive(), wait, a.sweep); wait = choreInterval {
		if err := c.run(server.Alive()); err != nil && !server.Asked() && server.Alive().Err() == nil {
			slog.Warn("upkeep failed", "error", err)
		}
	}
}

func (c *chores) run(ctx context.Context) error {
	self := c.snapshot()
	if err := c.keepFloors(ctx, self); err != nil {
		return err
	}
	standing, err := c.session.Standing(ctx)
	if err != nil {
		return err
	}
	c.updateServer(c.server, func(s *member.Self, _ time.Time) {
		s.Server.Redo, s.Server.PendingRestart = standing.Redo, standing.PendingRestart
		if s.Server.Unassessed = standing.Stamp != stamp(s.Server.Config) || !c.floored.Equal(s.Tuning()); s.Server.Unassessed {
			time.AfterFunc(eagerLook, c.sweep.ring)
		}
	})
	self.Server.Redo = standing.Redo
	if err := c.session.KeepSlots(ctx, slots(self)); err != nil {
		return err
	}
	if self.Server.Writes == 0 || !self.Server.Consistent {
		return errors.Join(c.compareWithArchive(ctx, self), c.session.YieldSlots(ctx))
	}
	c.noteShort(false)
	for _, peer := range self.Peers {
		if peer.Repair == member.ByRewind && standing.Timeline < self.Server.Writes {
			return c.session.Checkpoint(ctx)
		}
	}
	return nil
}

// compareWithArchive finds out whether this standby could go on archiving where its primary is stuck.
func (c *chores) compareWithArchive(ctx context.Context, self *member.Self) error {
	archive := self.Archiving()
	if archive.Failing == "" && archive.Backlog == 0 {
		c.noteShort(false)
		return nil
	}
	kept, err := c.session.SlotStart(ctx, archiver.Slot)
	c.noteShort(archive.Shipped > 0 && wal.Floor(kept) > archive.Shipped)
	return err
}

func (c *chores) noteShort(short bool) {
	if c.snapshot().Server.Short != short {
		c.updateServer(c.server, func(s *member.Self, _ time.Time) { s.Server.Short = short })
	}
}

// keepFloors follows the limits that the primary runs with, for as long as they are above the configured ones.
func (c *chores) keepFloors(ctx context.Context, self *member.Self) error {
	tuning := self.Tuning()
	if c.floored != nil && c.floored.Equal(tuning) && self.Local.Floors == "" {
		return nil
	}
	floors, err := c.server.Floors(ctx, postgres.Config{Parameters: tuning.Parameters})
	if err != nil {
		return err
	}
	c.floored = &tuning
	c.updateServer(c.server, func(s *member.Self, _ time.Time) {
		s.Local.Floors = strings.Join(slices.Sorted(maps.Keys(floors)), ",")
	})
	return nil
}

// slots are those that a member keeps for the others. A member may need WAL from its last checkpoint on, to be
// rewound; but one checkpoint may lie beyond a fork, so only as far as this member has come itself.
func slots(self *member.Self) map[string]record.LSN {
	wanted := map[string]record.LSN{}
	for ordinal := range self.Settings.Instances {
		wanted[postgres.Slot(ordinal)] = 0
	}
	for _, peer := range self.Peers {
		if peer.Data != member.Foreign {
			wanted[postgres.Slot(names.Ordinal(peer.Pod))] = min(peer.Redo, self.Server.Redo)
		}
	}
	if self.OfferedSettings.Backup != nil {
		wanted[archiver.Slot] = self.Archiving().Shipped // whoever is promoted then has what is left to archive
	}
	delete(wanted, postgres.Slot(names.Ordinal(self.Pod)))
	return wanted
}
