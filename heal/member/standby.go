package member

import "time"

// Source is the report of the term's primary, if that is heard and running.
func (s *Self) Source() (Report, bool) {
	primary := s.Peers[s.Record.Primary.ID]
	return primary, !s.Record.Open && primary.Lead != nil && primary.Record.Term == s.Record.Term
}

// follow is the next step of a member that is not the primary.
func (s *Self) follow(now time.Time) Step {
	primary, up := s.Source()
	config := s.config()
	config.Hasty = s.Record.Failover != nil
	following := config.Upstream.Term == s.Record.Term && (!up || config.Upstream.Address == primary.Address)
	if following {
		// The read-write Service may still lead here, and its clients must not settle on a standby.
		routed := s.Record.Failover == nil && now.Sub(s.Calm) >= routeDelay
		config.Open = config.Open || up && routed && primary.Lead.Standbys[s.ID] == Streaming
		if config != s.Server.Config {
			return Step{Kind: Configure, Config: config}
		}
		return Step{}
	}

	hopeless := s.Failures >= maxFailures && s.Disk == "" && !s.Settings.Paused
	if step := s.fence(); step.Kind != Wait && (s.Server.Running || !hopeless) {
		return step
	}
	if !up || s.Record.SystemID == "" || !s.Server.Running && !s.mayStart(now) {
		return Step{}
	}
	config.Upstream = Upstream{Address: primary.Address, Term: s.Record.Term}
	switch {
	case s.Data == Blank:
		return s.repair(Clone, config, "the volume is empty")
	case s.Data == Ruined:
		return s.repair(Clone, config, "a rewind or clone did not finish")
	case hopeless:
		return s.repair(Clone, config, "the data cannot follow the primary")
	case primary.Lead.History.Contains(s.Log.End):
		return Step{Kind: Follow, Config: config}
	case s.Data == Recovering:
		return s.repair(Clone, config, "it was copied from a timeline that has been abandoned")
	}
	return s.repair(Rewind, config, "its log goes past the fork, to "+s.Log.End.String())
}

func (s *Self) repair(kind Kind, config Config, why string) Step {
	if s.Server.Running {
		return Step{Kind: Kill, Why: why}
	}
	return Step{Kind: kind, Config: config, Why: why}
}

// PrefersBackup says that a new copy of the data is better taken from the archive than from the primary. It is not
// while commits wait for this member: they must never wait for a store.
func (s *Self) PrefersBackup() bool {
	primary, up := s.Source()
	if archive := primary.Archive; !up || s.Fetched || !archive.Surveyed || archive.Baseless || archive.Failing != "" {
		return false
	}
	return primary.commitsUnder(s.Record.Without(s.ID))
}
