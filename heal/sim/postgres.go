package sim

import (
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
)

// server is PostgreSQL, from its start to its end.
type server struct {
	*pod
	consistent, hung, stopping bool
	// visited says that it has let clients in. They stay when it lets no more in, and through a promotion.
	visited bool
	// writes is its timeline once it has left recovery.
	writes record.Term
	config member.Config
	// upstream is a standby's connection, and senders are those of its own standbys, by host.
	upstream *stream
	senders  [maxPods]*stream

	// Commits wait for any needed of the standbys with these names.
	names  []string
	needed int
	// released is how far commits have gone through, and waiting holds those of clients beyond that.
	released record.LSN
	waiting  []*entry
}

// stream is a replication connection.
type stream struct {
	from, to *server
	member   record.MemberID
	name     string
	// received is what the standby has flushed, and acknowledged what the primary knows of that.
	received, acknowledged record.LSN
	sending, answering     bool
	caughtUp               bool
}

func (s *server) runs() bool { return s != nil && s.server == s }

// works says that the server runs and gets things done.
func (s *server) works() bool { return s.runs() && !s.hung && !s.volume.disk.Broken() }

func (s *server) takesWrites() bool { return s.works() && s.writes != 0 && !s.stopping }

// open says that the standby has not closed the connection.
func (st *stream) open() bool { return st != nil && st.to.upstream == st && st.to.runs() }

// flows says that WAL gets to the standby and its answers get back.
func (st *stream) flows() bool {
	return st.open() && st.from.works() && st.to.works() && st.to.connected(st.from.host, st.to.host)
}

// configure is a reload. The record is the one that config.Enforces names, if it names any.
func (s *server) configure(config member.Config, r record.Record) {
	if config.Upstream != s.config.Upstream {
		s.upstream = nil
	}
	if config.Enforces != s.config.Enforces {
		quorum := r.Enforced()
		s.names, s.needed = nil, quorum.Copies-1
		for _, voter := range quorum.Without(s.volume.stored.ID).Voters {
			s.names = append(s.names, record.StandbyName(voter.ID, config.Enforces.Term))
		}
	}
	s.config, s.visited = config, s.visited || config.Open
	s.release()
}

// write has a client commit on every server that lets it. Sizes vary so that an abandoned log may be the longest.
func (w *world) write() {
	for _, p := range w.pods {
		if s := p.server; w.ledger.born && s.takesWrites() && s.visited {
			if s.volume.disk == member.DiskFull {
				p.agent.exited(false)
				continue
			}
			s.waiting = append(s.waiting, s.volume.append(s.writes, 16<<w.random.IntN(10)))
			s.release()
		}
	}
}

// quorate says whether enough of the named standbys pass the test.
func (s *server) quorate(test func(*stream) bool) bool {
	count := 0
	for _, st := range s.senders {
		if st != nil && test(st) && slices.Contains(s.names, st.name) {
			count++
		}
	}
	return count >= s.needed && s.config.Enforces != record.Version{}
}

// release completes the commits that have their copies.
func (s *server) release() {
	if !s.takesWrites() {
		return
	}
	try := func(lsn record.LSN) {
		if lsn > s.released && s.quorate(func(st *stream) bool { return st.acknowledged >= lsn }) {
			s.released = lsn
		}
	}
	try(s.volume.log.LSN)
	for _, st := range s.senders {
		if st != nil {
			try(st.acknowledged)
		}
	}
	for len(s.waiting) > 0 && s.waiting[0].LSN <= s.released {
		s.acknowledge(s.name, s.waiting[0])
		s.waiting = s.waiting[1:]
	}
}

// serverAt is the server that answers that host at an address, or nil.
func (w *world) serverAt(address string, host int) *server {
	for _, p := range w.pods {
		if s := p.server; s != nil && p.address == address && p.host != host && s.works() && s.consistent && !s.stopping && w.connected(host, p.host) {
			return s
		}
	}
	return nil
}

// replicate keeps WAL moving wherever it can.
func (w *world) replicate() {
	for _, p := range w.pods {
		s := p.server
		if s == nil || s.config.Upstream.Term == 0 || !s.works() {
			continue
		}
		if st := s.upstream; st == nil || !st.from.runs() && !st.sending {
			s.connect()
		}
		if s.upstream != nil {
			s.upstream.send()
			s.upstream.answer()
		}
	}
}

// connect streams from whoever holds the address, as PostgreSQL does: another standby, or a later term's primary.
func (s *server) connect() {
	s.upstream = nil
	from := s.serverAt(s.config.Upstream.Address, s.host)
	if from == nil || s.volume.stranded || !from.volume.log.holds(s.volume.log) {
		return
	}
	id := s.volume.stored.ID
	s.upstream = &stream{from: from, to: s, member: id, name: record.StandbyName(id, s.config.Upstream.Term), received: s.volume.log.LSN}
	from.senders[s.host] = s.upstream
}

func (st *stream) send() {
	from, to := st.from, st.to
	if st.sending || !from.works() || st.received == from.volume.log.LSN || to.network.cut[from.host][to.host] {
		return
	}
	log := from.volume.log
	if !to.steady && to.random.IntN(4) == 0 && log.previous.LSN > st.received {
		log = log.previous
	}
	st.sending = true
	to.after(to.latency(from.host, to.host), func() {
		st.sending = false
		switch {
		case to.upstream != st || !to.works():
		case to.volume.disk == member.DiskFull:
			to.agent.exited(false)
		default:
			to.volume.log, to.volume.newest, st.received = log, max(to.volume.newest, log.Timeline), log.LSN
		}
	})
}

func (st *stream) answer() {
	from, to := st.from, st.to
	if st.answering || st.acknowledged == st.received || !from.works() || to.network.cut[to.host][from.host] {
		return
	}
	st.answering = true
	received := st.received
	to.after(to.latency(to.host, from.host), func() {
		st.answering = false
		if !from.works() {
			return
		}
		st.acknowledged = received
		from.release()
		if !st.caughtUp && received == from.volume.log.LSN {
			st.caughtUp = true
			from.agent.monitor()
		}
		from.agent.proceed()
	})
}
