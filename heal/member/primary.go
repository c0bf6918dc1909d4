package member

import (
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

// lead is the next step of the member that the record names as its primary.
func (s *Self) lead(now time.Time) Step {
	r, server := s.Record, s.Server
	config := s.config()
	config.Enforces, config.Hasty, config.Awaited = r.Version, false, s.awaited(now)
	// It may hold commits that no standby has, and may be routed to already. Nobody gets in before a quorum has them.
	config.Open = server.Confirmed.Term == r.Term && r.Born
	handover := (r.Changing(record.Handover) || r.Changing(record.Bounce)) && s.HandedOver != r.Version

	switch {
	case s.Data == Blank && r.SystemID == "" && r.Job == nil:
		return Step{Kind: Init}
	case s.Data != Whole:
		return Step{}
	case s.Led != r.Term && server.Writes != r.Term:
		return s.promote(config, now)
	case !server.Running && s.mayStart(now) && !s.isolated() && !s.deposed(r.Term):
		return Step{Kind: Resume, Config: config}
	case !server.Consistent:
		return Step{}
	case handover && server.Checkpointed != r.Version:
		return Step{Kind: Checkpoint}
	case handover:
		return Step{Kind: HandOver, Why: r.Change.Why}
	case server.Config != config:
		return Step{Kind: Configure, Config: config}
	case server.Confirmed != r.Version:
		return Step{Kind: Confirm, Config: config}
	}
	return Step{}
}

// awaited are the voters that could be promoted next. A logical failover slot gives out nothing that they lack.
func (s *Self) awaited(now time.Time) (ordinals uint16) {
	if !strings.EqualFold(s.Tuning().Parameters["wal_level"], "logical") {
		return 0
	}
	standbys := s.standbys(now)
	for _, voter := range s.Record.Without(s.ID).Voters {
		if standbys[voter.ID] != Lost {
			ordinals |= 1 << names.Ordinal(voter.Pod)
		}
	}
	return ordinals
}

func (s *Self) promote(config Config, now time.Time) Step {
	switch {
	case s.Log == nil:
		return s.fence()
	case s.interrupted() || !s.acclaimed() || s.deposed(s.Record.Term):
		return Step{}
	case s.Server.Running || s.mayStart(now):
		return Step{Kind: Promote, Config: config}
	}
	return Step{}
}

// interrupted says that a promotion onto this term's timeline began and was not seen to finish.
func (s *Self) interrupted() bool {
	return s.Led != s.Record.Term && s.Log != nil && s.Log.Newest >= s.Record.Term
}

// acclaimed says that a fence set has stored this member as the term's primary. Even if the record is then rolled
// back, the voters remember that the term is taken. A voter that has lost its volume is spoken for by the new one.
func (s *Self) acclaimed() bool {
	return s.Record.Count(func(m record.Member) bool {
		for _, peer := range s.Peers {
			if (peer.ID == m.ID || peer.Pod == m.Pod) && peer.Record.Term == s.Record.Term && peer.Record.Leads(s.ID) {
				return true
			}
		}
		return m.ID == s.ID
	}) >= s.Record.FenceSize()
}
