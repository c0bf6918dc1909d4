package agent

import (
	"context"
	"log/slog"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
)

const (
	// Replication is looked at often while a stream is expected to start, and seldom when all is well.
	eagerLook = 50 * time.Millisecond
	idleLook  = 500 * time.Millisecond

	// stallPatience is how long a standby may get nowhere although its primary is up.
	stallPatience = 12 * time.Second
	// A standby counts as caught up within maxLag, and stops taking reads when replay trails by maxReadLag.
	maxLag     = 16 << 20
	maxReadLag = 256 << 20
)

// watchReplication keeps up to date what a primary knows of its standbys, and a standby of its own progress.
func (a *agent) watchReplication(server *postgres.Server) {
	session := server.Session()
	defer session.Close()
	var streams streams
	var standby stall
	for wait, last := time.Duration(0), time.Now(); sleep(server.Alive(), wait, a.look); {
		// Time in which this process did not run is held against nobody.
		elapsed := min(time.Since(last), 2*idleLook)
		last = time.Now()
		self := a.snapshot()
		ctx, cancel := context.WithTimeout(server.Alive(), self.Settings.HangTimeout())
		var eager bool
		var err error
		switch {
		case self.Server.Writes == 0:
			eager, err = a.watchUpstream(ctx, server, session, self, &standby, elapsed)
		case self.Server.Consistent:
			eager, err = a.watchStandbys(ctx, server, session, self, &streams, elapsed)
		}
		cancel()
		if err != nil {
			slog.Debug("cannot look at replication", "error", err)
		}
		if wait = idleLook; eager {
			wait = eagerLook
		}
	}
}

func (a *agent) watchStandbys(ctx context.Context, server *postgres.Server, session *postgres.Session, self *member.Self, streams *streams, elapsed time.Duration) (eager bool, err error) {
	senders, err := session.Senders(ctx)
	if err != nil {
		return false, err
	}
	standbys := streams.advance(self, senders, elapsed)
	a.updateServer(server, func(s *member.Self, _ time.Time) { s.Server.Standbys = standbys })
	for id, peer := range self.Peers {
		eager = eager || peer.Running && !standbys[id].Acknowledges()
	}
	return eager, nil
}

// streams follows each standby from one look to the next.
type streams map[record.MemberID]stream

type stream struct {
	state   member.Stream
	flushed record.LSN
	// idle is for how long the standby has been absent, or has been behind and acknowledged nothing.
	idle time.Duration
}

func (all *streams) advance(self *member.Self, senders []postgres.Sender, elapsed time.Duration) map[record.MemberID]member.Stream {
	next, states := streams{}, map[record.MemberID]member.Stream{}
	look := func(id record.MemberID) {
		s := (*all)[id].advance(record.StandbyName(id, self.Server.Writes), senders, elapsed, self.Settings)
		if next[id] = s; s.state != "" && (s.state != member.Lost || self.Record.Votes(id)) {
			states[id] = s.state
		}
	}
	for id := range self.Peers {
		look(id)
	}
	for _, voter := range self.Record.Without(self.ID).Voters {
		look(voter.ID)
	}
	*all = next
	return states
}

func (s stream) advance(name string, senders []postgres.Sender, elapsed time.Duration, settings member.Settings) stream {
	next, patience := stream{flushed: s.flushed, idle: s.idle + elapsed}, settings.Timeout()
	for _, sender := range senders {
		if sender.Name != name {
			continue
		}
		if sender.Flushed != s.flushed || sender.Flushed >= sender.Written {
			next.flushed, next.idle = sender.Flushed, 0
		}
		patience = settings.HangTimeout() // it is connected, and may only have a slow disk
		switch {
		case !s.state.Acknowledges() && (!sender.CaughtUp || sender.Flushed+maxLag < sender.Written):
			next.state = member.CatchingUp
		case sender.Replayed+maxReadLag < sender.Written, s.state == member.Lagging && sender.Replayed+maxLag < sender.Written:
			next.state = member.Lagging
		default:
			next.state = member.Streaming
		}
	}
	if next.idle >= patience {
		next.state = member.Lost
	}
	return next
}

// stall follows a standby that its primary does not list.
type stall struct {
	progress postgres.Progress
	idle     time.Duration
}

func (a *agent) watchUpstream(ctx context.Context, server *postgres.Server, session *postgres.Session, self *member.Self, stall *stall, elapsed time.Duration) (eager bool, err error) {
	primary, up := self.Source()
	if !up || self.Server.Config.Upstream.Term != self.Record.Term || self.Disk != "" {
		stall.idle = 0
		return false, nil
	}
	if stream := primary.Lead.Standbys[self.ID]; stream != "" && stream != member.Lost {
		stall.idle = 0
		a.updateServer(server, func(s *member.Self, _ time.Time) { s.Joined() })
		return false, nil
	}
	progress, err := session.Progress(ctx, stall.idle > eagerLook)
	if err != nil {
		return false, err
	}
	if stall.idle += elapsed; progress != stall.progress {
		stall.progress, stall.idle = progress, 0
	}
	if stall.idle >= stallPatience {
		a.updateServer(server, func(s *member.Self, _ time.Time) { s.Server.Stalled = true })
	}
	return stall.idle < time.Second, nil
}
