package sim

import (
	"fmt"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
)

// task is a step under way. It goes in phases, and anything can happen between two of them.
type task struct {
	member.Step
	begun       record.Version
	needsServer bool
	phases      []phase
	// blocked says that the first phase has taken its time, and waits only until it is ready.
	blocked bool
}

type phase struct {
	takes time.Duration
	// ready, if set, holds the phase back until it is true.
	ready func() bool
	do    func()
}

func (a *agent) announce(step member.Step) {
	if a.awaited == string(step.Kind) {
		a.awaited = ""
	}
	if a.detail == Steps && step.Kind != member.Store {
		a.tell(Steps, a.name, "%s %s", step.Kind, step.Why)
	}
}

// take begins a step.
func (a *agent) take(step member.Step) {
	a.announce(step)
	a.task = &task{Step: step, begun: a.self.Record.Version}
	a.task.phases = a.plan(step)
	a.schedule()
}

func (a *agent) schedule() {
	t := a.task
	a.after(a.takes(t.phases[0].takes, a.busy), func() {
		if a.agent == a && a.task == t {
			t.blocked = true
			a.proceed()
		}
	})
}

// proceed carries out the next phase, if its time has come and nothing holds it back.
func (a *agent) proceed() {
	t := a.task
	if t == nil || !t.blocked || t.phases[0].ready != nil && !t.phases[0].ready() {
		return
	}
	do := t.phases[0].do
	t.phases, t.blocked = t.phases[1:], false
	do()
	switch {
	case a.agent != a:
		return
	case a.task == t && len(t.phases) > 0:
		a.schedule()
	case a.task == t:
		a.task = nil
	}
	a.think()
}

func (a *agent) plan(step member.Step) []phase {
	switch step.Kind {
	case member.Store:
		return a.store(a.self.Due())
	case member.Tune:
		volume := a.self.Volume
		volume.Settings = a.self.OfferedSettings
		return a.store(volume)
	case member.Init:
		return a.initialize()
	case member.Supersede:
		return a.supersede()
	case member.Fence:
		return a.fence()
	case member.Follow:
		return a.follow(step.Config)
	case member.Promote:
		return a.promote(step.Config)
	case member.Resume:
		return a.resume(step.Config)
	case member.Configure:
		return a.reload(step.Config)
	case member.Confirm:
		return a.confirm(step.Config.Enforces)
	case member.Checkpoint:
		version := a.self.Record.Version
		return []phase{a.onServer(100*ms, func() { a.self.Server.Checkpointed = version })}
	case member.HandOver:
		version := a.self.Record.Version
		return a.stop(func() { a.self.HandedOver = version })
	case member.Stop:
		return a.stop(func() {})
	case member.Rewind:
		return a.repair(member.ByRewind, step.Config.Upstream)
	case member.Clone:
		return a.repair(member.ByClone, step.Config.Upstream)
	case member.Exit:
		return []phase{{takes: 5 * ms, do: a.remove}}
	default:
		panic("the simulation does not know the step " + step.Kind)
	}
}

func (a *agent) onDisk(takes time.Duration, do func()) phase {
	return phase{takes, func() bool { return !a.volume.disk.Broken() }, do}
}

// onServer is a phase that PostgreSQL has to answer. If that exits, the step ends.
func (a *agent) onServer(takes time.Duration, do func()) phase {
	a.task.needsServer = true
	return phase{takes, func() bool { return a.server.works() }, do}
}

func (a *agent) store(volume member.Volume) []phase {
	return []phase{
		a.onDisk(4*ms, func() { a.volume.stored = volume }),
		{takes: ms, do: func() {
			if volume.Record.Version != a.self.Record.Version && a.detail == Steps {
				a.tell(Steps, a.name, "holds %s", volume.Record.Version)
			}
			a.self.Stored(volume, a.clock())
		}},
	}
}

// mark stores what has become of the data.
func (a *agent) mark(data member.Data, systemID string, led record.Term) {
	volume := a.self.Volume
	volume.Data, volume.SystemID, volume.Led = data, systemID, led
	a.volume.stored = volume
	a.self.Stored(volume, a.clock())
}

func (a *agent) initialize() []phase {
	return []phase{a.onDisk(500*ms, func() {
		a.volume.log, a.volume.newest = &entry{Position: record.Position{Timeline: 1, LSN: 16}}, 1
		a.mark(member.Whole, fmt.Sprint("system-", a.self.ID), a.self.Record.Term)
	})}
}

func (a *agent) fence() []phase {
	cut := func() {
		if s := a.server; s != nil {
			s.config.Upstream, s.upstream = member.Upstream{}, nil
		}
	}
	var log *member.Log
	return []phase{
		{10 * ms, func() bool { return a.server == nil || a.server.works() }, cut},
		a.onDisk(10*ms, func() { log = &member.Log{End: a.volume.log.Position, Newest: a.volume.newest} }),
		{takes: ms, do: func() {
			a.tell(Steps, a.name, "its log ends at %s", &log.End)
			a.self.Fenced(log)
		}},
	}
}

// start starts PostgreSQL as a standby, unless it runs, and gives it that configuration.
func (a *agent) start(config member.Config) {
	a.task.needsServer = true
	if a.server == nil {
		s := &server{pod: a.pod}
		a.server, a.self.Server.Running = s, true
		a.answered, a.moved = a.now, a.now
		a.after(a.takes(200*ms, a.busy), func() { a.recovered(s) })
	}
	a.server.configure(config, a.self.Record)
	a.self.Configured(config)
}

// recovered is the end of crash recovery.
func (a *agent) recovered(s *server) {
	switch {
	case a.server != s:
	case a.volume.disk == member.DiskFull:
		a.exited(false)
	default:
		s.consistent = true
		a.self.Server.Consistent = a.self.Server.Writes == 0
		a.proceed()
		a.think()
	}
}

func (a *agent) follow(config member.Config) []phase {
	return []phase{
		a.onDisk(4*ms, func() { a.volume.newest = config.Upstream.Term }),
		a.onDisk(4*ms, func() { a.start(config) }),
	}
}

// whenRecovered is a phase that follows a start.
func (a *agent) whenRecovered(takes time.Duration, do func()) phase {
	return phase{takes, func() bool { return a.server.works() && a.server.consistent }, do}
}

func (a *agent) promote(config member.Config) []phase {
	term := a.self.Record.Term
	return []phase{
		a.onDisk(4*ms, func() { a.volume.newest = a.volume.log.Timeline }),
		a.onDisk(4*ms, func() {
			a.start(config)
			a.self.Writing(term)
		}),
		a.whenRecovered(20*ms, func() { a.volume.newest = term }),
		a.whenRecovered(10*ms, func() {
			a.checkTimeline(a.name, term)
			a.lead(term)
		}),
		a.whenRecovered(5*ms, a.leading),
	}
}

func (a *agent) resume(config member.Config) []phase {
	term := a.self.Record.Term
	return []phase{
		a.onDisk(4*ms, func() {
			a.start(config)
			a.self.Writing(term)
		}),
		a.whenRecovered(10*ms, func() { a.lead(term) }),
		a.whenRecovered(5*ms, a.leading),
	}
}

// lead leaves recovery, which writes one record.
func (a *agent) lead(term record.Term) {
	a.server.writes, a.volume.stranded = term, false
	a.checkPrimary(a.name, a.volume.append(term, 16))
	a.write()
}

func (a *agent) leading() { a.self.Leading(a.volume.log.history(), a.clock()) }

func (a *agent) reload(config member.Config) []phase {
	return []phase{
		a.onServer(ms, func() { a.self.Configured(config) }),
		a.onServer(4*ms, func() {
			if a.server.configure(config, a.self.Record); a.server.writes != 0 {
				a.write()
			}
		}),
	}
}

func (a *agent) confirm(version record.Version) []phase {
	var commit *entry
	return []phase{
		a.onServer(2*ms, func() {
			commit = a.volume.append(a.server.writes, 16)
			a.server.release()
		}),
		{ms, func() bool { return a.server.released >= commit.LSN }, func() { a.self.Committed(version, a.clock()) }},
	}
}

// stop is a clean stop: a primary writes a last checkpoint, and gives its standbys a while to receive it.
func (a *agent) stop(stopped func()) []phase {
	s, deadline := a.server, a.now+2*failureTimeout
	drained := func() bool {
		for _, st := range s.senders {
			if st.open() && st.acknowledged < a.volume.log.LSN {
				return a.now >= deadline
			}
		}
		return true
	}
	return []phase{
		a.onServer(10*ms, func() {
			if s.stopping = true; s.writes != 0 {
				a.volume.append(s.writes, 16)
			}
		}),
		{20 * ms, drained, func() {
			stopped()
			a.exited(true)
		}},
	}
}

func (a *agent) repair(how member.Repair, upstream member.Upstream) []phase {
	var source *server
	return []phase{
		{takes: 100 * ms, do: func() {
			if source = a.serverAt(upstream.Address, a.host); source == nil || source.writes != upstream.Term {
				a.self.Failures = 0
				a.task.phases = []phase{{takes: time.Second, do: func() {}}}
			}
		}},
		a.onDisk(4*ms, func() {
			a.self.Repair, a.self.Log = how, nil
			a.mark(member.Ruined, a.self.SystemID, a.self.Led)
		}),
		a.onDisk(600*ms, func() {
			if a.serverAt(upstream.Address, a.host) != source || a.volume.disk == member.DiskFull {
				return
			}
			a.volume.log, a.volume.newest = source.volume.log, source.writes
			a.volume.destroyed = a.volume.unusable
			a.volume.stranded = a.volume.stranded && how == member.ByRewind
			a.mark(member.Recovering, source.volume.stored.SystemID, a.self.Led)
			a.self.Failures = 0
		}),
	}
}
