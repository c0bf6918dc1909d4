package member

import (
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

const (
	// bootRest gives a controller the time to say that the volume is stale or foreign before PostgreSQL starts on it.
	bootRest = 3 * time.Second
	// failoverRest keeps a primary that has stopped from starting again under the failover that replaces it.
	failoverRest = time.Second
)

// Boot is what an agent knows when it starts.
func Boot(volume Volume, pod, address string, now time.Time) *Self {
	return &Self{
		Volume: volume, Pod: pod, Address: address, OfferedSettings: volume.Settings,
		Peers: map[record.MemberID]Report{}, Listening: now.Add(bootRest),
	}
}

// Ordered takes in a controller's order. Orders may be late, repeated, or from two controllers at once.
func (s *Self) Ordered(order Order, now time.Time) {
	if order.Record.After(s.Offered.Version) {
		s.Offered = order.Record
	}
	if !order.Settings.Changed.Before(s.OfferedSettings.Changed) {
		s.OfferedSettings = order.Settings
	}
	if now.Before(s.Listening) {
		s.Listening = now
	}
}

// Stored notes that the volume now holds this.
func (s *Self) Stored(volume Volume, now time.Time) {
	before := s.Record
	s.Volume = volume
	if s.Record.Term != before.Term || s.Record.Open != before.Open {
		s.Died, s.Failures = false, 0
	}
	if before.Exists() && (before.Failover != nil || s.Record.Term != before.Term) {
		s.Calm = now
	}
}

// Fenced notes that the member neither receives nor writes WAL, and what it has.
func (s *Self) Fenced(log *Log) {
	s.Server.Config.Upstream = Upstream{}
	s.Log = log
}

// Configured notes that PostgreSQL runs, or is about to, with that configuration.
func (s *Self) Configured(config Config) {
	s.Server.Config = config
	if config.Upstream != (Upstream{}) {
		s.Log = nil
	}
}

// Writing notes that PostgreSQL may write WAL from now on, as the primary of that term.
func (s *Self) Writing(term record.Term) {
	s.Server.Writes, s.Server.Consistent, s.Log = term, false, nil
}

// Leading notes that PostgreSQL has left recovery, on the timeline of its term.
func (s *Self) Leading(history record.History, now time.Time) {
	s.Server.Consistent, s.Server.History, s.Server.Promoted = true, history, now
	s.Died, s.Problem, s.Repair = false, "", ""
}

// Committed notes a commit under the quorum of that version.
func (s *Self) Committed(version record.Version, now time.Time) {
	if s.Server.Confirmed.Term != version.Term {
		s.Server.Committed = now
	}
	s.Server.Confirmed = version
}

// Probed notes the condition of the disk. What failed while it was bad says nothing of the data.
func (s *Self) Probed(disk Disk, now time.Time) {
	if disk != s.Disk {
		s.Disk, s.DiskSince, s.Failures = disk, now, 0
	}
}

// Joined notes that the primary counts this member among its standbys.
func (s *Self) Joined() {
	s.Died, s.Failures, s.Problem, s.Fetched = false, 0, "", false
}

// Exited notes that PostgreSQL's postmaster is gone. Asked says that the agent stopped it.
func (s *Self) Exited(asked bool, now time.Time) {
	failed := !asked || s.Server.Hung
	// A member that is the only voter has no failover to wait for, unless it keeps failing.
	alone := len(s.Record.Voters) == 1 && s.Record.Leads(s.ID) && !s.Died
	bounced := asked && s.Record.Changing(record.Bounce)
	if (failed || s.Server.Writes != 0 && !bounced) && !alone {
		s.Rest = now.Add(failoverRest)
	}
	if s.Server.Stalled {
		s.Failures++
	}
	if s.Server.Config.Open {
		s.Repair = ""
	}
	s.Died, s.starved = s.Died || failed, s.Disk == DiskFull
	s.Server, s.Local.Floors = Server{}, ""
}
