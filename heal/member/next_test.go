// These tests cover what the simulation seldom or never reaches. Failover itself is tested there, in package sim.
package member_test

import (
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
)

var (
	now     = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	a, b, c = record.Member{ID: "a", Pod: "shop-0"}, record.Member{ID: "b", Pod: "shop-1"}, record.Member{ID: "c", Pod: "shop-2"}
	// In term 2, a leads.
	term2 = record.Record{
		Version: record.Version{Term: 2, Serial: 12}, SystemID: "7", Primary: a,
		Quorum: record.Quorum{Voters: []record.Member{a, b, c}, Copies: 2},
	}
)

// fenced is a stopped member that holds term2, and whose log ends there on timeline 1.
func fenced(m record.Member, end record.LSN) *member.Self {
	s := member.Boot(member.Volume{ID: m.ID, Record: term2, Data: member.Whole, SystemID: "7"}, m.Pod, "192.0.2.2", now)
	s.Ordered(member.Order{Record: term2}, now)
	s.Fenced(&member.Log{End: record.Position{Timeline: 1, LSN: end}, Newest: 1})
	return s
}

func TestHowAStandbyRejoins(t *testing.T) {
	const fork = 100
	for name, test := range map[string]struct {
		end    record.LSN
		change func(*member.Self)
		want   member.Kind
	}{
		"at the fork":                     {fork, func(*member.Self) {}, member.Follow},
		"past the fork":                   {fork + 1, func(*member.Self) {}, member.Rewind},
		"copied from past the fork":       {fork + 1, func(s *member.Self) { s.Data = member.Recovering }, member.Clone},
		"failing":                         {fork, func(s *member.Self) { s.Failures = 2 }, member.Clone},
		"failing for a full disk":         {fork, func(s *member.Self) { s.Failures, s.Disk = 2, member.DiskFull }, member.Follow},
		"failing in a pause":              {fork, func(s *member.Self) { s.Failures, s.Settings.Paused, s.OfferedSettings.Paused = 2, true, true }, member.Follow},
		"holding another cluster's data":  {fork + 1, func(s *member.Self) { s.SystemID = "8" }, member.Wait},
		"having led the same term itself": {fork + 1, func(s *member.Self) { s.Led = 2 }, member.Wait},
	} {
		s := fenced(b, test.end)
		history := record.History{Timeline: 2, Forks: []record.Position{{Timeline: 1, LSN: fork}}}
		s.Peers[a.ID] = member.Report{Member: a, Address: "192.0.2.1", Record: term2, Lead: &member.Lead{History: history}}
		test.change(s)
		if step := s.Next(now); step.Kind != test.want {
			t.Errorf("%s: want %q, got %+v", name, test.want, step)
		}
	}
}

func TestPromotionWaitsUntilAFenceSetKnowsTheChoice(t *testing.T) {
	open := term2
	open.Open, open.Serial = true, term2.Serial-1
	for name, test := range map[string]struct {
		peer member.Report
		want member.Kind
	}{
		"a voter holds the open term":       {member.Report{Member: b, Record: open}, member.Wait},
		"a member without a vote holds it":  {member.Report{Member: record.Member{ID: "d", Pod: "shop-3"}, Record: term2}, member.Wait},
		"a voter holds it":                  {member.Report{Member: b, Record: term2}, member.Promote},
		"the successor of a voter holds it": {member.Report{Member: record.Member{ID: "d", Pod: b.Pod}, Record: term2}, member.Promote},
	} {
		s := fenced(a, 100)
		s.Peers[test.peer.ID] = test.peer
		if step := s.Next(now); step.Kind != test.want {
			t.Errorf("%s: want %q, got %+v", name, test.want, step)
		}
	}
}
