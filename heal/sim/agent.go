package sim

import (
	"maps"
	"reflect"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
)

// stallTimeout is how long a standby may get nowhere.
const stallTimeout = 12 * time.Second

// agent is the shell round member.Self: it feeds it events and carries out its steps.
type agent struct {
	*pod
	self   *member.Self
	report *member.Report
	heard  [hosts]message

	task    *task
	killing *server

	// These are the monitor's: when each thing was last seen to be well.
	answered, moved time.Duration
	streamed        map[record.MemberID]time.Duration
	position        *entry
}

func (a *agent) current() message { return message{report: a.report} }

func (a *agent) receive(from int, m message) {
	if old := a.heard[from].report; old != nil && (m.report == nil || m.report.ID != old.ID) {
		delete(a.self.Peers, old.ID)
	}
	a.heard[from] = m
	switch {
	case m.report != nil:
		a.self.Peers[m.report.ID] = *m.report
	case m.order != nil:
		a.self.Ordered(*m.order, a.clock())
	}
	a.self.Controller = false
	for _, m := range a.heard[maxPods:] {
		a.self.Controller = a.self.Controller || m.order != nil && !m.order.Blind
	}
	a.think()
}

// think acts on whatever has changed, and tells the others.
func (a *agent) think() {
	now := a.clock()
	if (a.self.Died || a.self.Failures > 0) && a.listed() {
		a.self.Joined()
	}
	if a.task != nil && a.self.Abandons(a.task.Step, a.task.begun, now) {
		a.tell(Steps, a.name, "abandons %s", a.task.Kind)
		a.task = nil
	}
	a.work()
	switch step := a.self.Next(now); {
	case step.Kind == member.Kill:
		a.kill(step)
	case step.Kind != member.Wait && a.task == nil:
		a.take(step)
	}
	if report := a.self.Report(now); !same(&report, a.report) {
		a.report = new(report)
		a.broadcast(a.host, a.current())
	} else if a.detail == Steps && !reflect.DeepEqual(report, *a.report) {
		panic("same misses a field of member.Report")
	}
}

func (a *agent) kill(step member.Step) {
	if s := a.server; a.killing != s {
		a.killing = s
		a.announce(step)
		a.after(a.between(0, 3*ms), func() {
			if a.server == s {
				a.exited(true)
			}
		})
	}
}

// exited ends PostgreSQL, and the step that needed it.
func (a *agent) exited(asked bool) {
	a.tell(Steps, a.name, "PostgreSQL exits")
	a.server, a.self.Disk = nil, a.volume.disk
	a.self.Exited(asked, a.clock())
	if a.task != nil && a.task.needsServer {
		a.task = nil
	}
	a.think()
}

// listed says that the primary counts this member among its standbys.
func (a *agent) listed() bool {
	primary, up := a.self.Source()
	if !up || a.server == nil || a.self.Server.Config.Upstream.Term != a.self.Record.Term {
		return false
	}
	stream := primary.Lead.Standbys[a.self.ID]
	return stream != "" && stream != member.Lost
}

// monitor looks at the disk and at PostgreSQL. What it finds stands until it looks again.
func (a *agent) monitor() {
	a.self.Disk = a.volume.disk
	if s := a.server; s != nil {
		if s.works() {
			a.answered = a.now
		}
		a.self.Server.Hung = a.now-a.answered >= a.self.Settings.HangTimeout()

		_, up := a.self.Source()
		if !up || s.config.Upstream.Term != a.self.Record.Term || a.self.Disk != "" || a.position != a.volume.log || a.listed() {
			a.moved, a.position = a.now, a.volume.log
		}
		a.self.Server.Stalled = a.now-a.moved >= stallTimeout

		if s.takesWrites() {
			a.self.Server.Standbys, a.self.Server.Catalog = a.standbys(), &member.Catalog{Applied: a.self.Settings.Changed}
			s.release()
		}
	}
	a.proceed()
	a.think()
}

func (a *agent) standbys() map[record.MemberID]member.Stream {
	s, standbys := a.server, map[record.MemberID]member.Stream{}
	for _, st := range s.senders {
		if st == nil || st.to.config.Upstream.Term != s.writes {
			continue
		}
		if st.flows() {
			a.streamed[st.member] = a.now
		}
		// A connection that was closed across a cut looks open until it times out.
		open := st.open() || !a.connected(a.host, st.to.host)
		if open && a.now-a.streamed[st.member] < a.self.Settings.HangTimeout() {
			standbys[st.member] = member.CatchingUp
			if st.caughtUp {
				standbys[st.member] = member.Streaming
			}
		}
	}
	for _, voter := range a.self.Record.Voters {
		since := max(a.streamed[voter.ID], a.self.Server.Promoted.Sub(epoch))
		if voter.ID != a.self.ID && standbys[voter.ID] == "" && a.now-since >= failureTimeout {
			standbys[voter.ID] = member.Lost
		}
	}
	return standbys
}

// same compares what can change in the reports of one agent. Reflection would be most of the cost of a run.
func same(a, b *member.Report) bool {
	return a.Record.Version == b.Record.Version && a.Data == b.Data && a.SystemID == b.SystemID && a.Disk == b.Disk &&
		a.Tuned.Equal(b.Tuned) && a.Settling == b.Settling && a.MissesPrimary == b.MissesPrimary && a.Trouble == b.Trouble && a.Leaving == b.Leaving &&
		a.Running == b.Running && a.Serving == b.Serving && a.Gated == b.Gated && a.Repair == b.Repair && a.Work == b.Work &&
		(a.Fenced == b.Fenced || a.Fenced != nil && b.Fenced != nil && *a.Fenced == *b.Fenced) &&
		(a.Lead == b.Lead || a.Lead != nil && b.Lead != nil && a.Lead.Enforced == b.Lead.Enforced &&
			a.Lead.Confirmed == b.Lead.Confirmed && applied(a.Lead).Equal(applied(b.Lead)) && maps.Equal(a.Lead.Standbys, b.Lead.Standbys))
}

func applied(lead *member.Lead) time.Time {
	if lead.Catalog == nil {
		return time.Time{}
	}
	return lead.Catalog.Applied
}
