package agent

import (
	"context"
	"log/slog"
	"time"

	"github.com/pgkeel/pgkeel/heal/catalog"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
)

// The roles and databases are gone through again each driftInterval, and sooner while an entry fails.
const (
	driftInterval = time.Minute
	entryRetry    = 5 * time.Second
)

// inventory is a primary's duty to keep the declared roles and databases.
type inventory struct {
	*agent
	server *postgres.Server
}

func (a *agent) inventory(self *member.Self, server *postgres.Server) errand {
	if !self.Commits() {
		return nil
	}
	return inventory{a, server}
}

// run lets a pass finish even if the spec changes under it, since first-time SQL may take long.
func (i inventory) run(ctx context.Context) {
	var applied, due time.Time
	var ring *keyring.Ring
	for wait := time.Duration(0); sleep(ctx, wait, nil); wait = tick {
		settings := i.snapshot().OfferedSettings
		if latest := i.ring.Load(); latest != ring || !settings.Changed.Equal(applied) || time.Now().After(due) {
			ring, applied = latest, settings.Changed
			due = time.Now().Add(i.apply(ctx, settings, ring))
		}
	}
}

// apply makes one pass, and says how soon the next is due. Under a pause it changes nothing.
func (i inventory) apply(ctx context.Context, settings member.Settings, ring *keyring.Ring) time.Duration {
	var problems []string
	if !settings.Paused {
		var err error
		if problems, err = catalog.Apply(ctx, catalog.Server{Socket: names.RunDir, Port: names.PostgresPort}, settings.Contents, ring.Passwords); err != nil {
			slog.Warn("cannot go through the roles and databases", "error", err)
			return time.Second
		}
	}
	i.updateServer(i.server, func(s *member.Self, _ time.Time) {
		s.Server.Catalog = &member.Catalog{Applied: settings.Changed, Problems: problems}
	})
	if len(problems) > 0 || settings.Paused {
		return entryRetry
	}
	return driftInterval
}
