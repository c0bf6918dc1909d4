package agent

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

// lookupInterval is how often an agent that hears no controller looks its peers up in DNS.
const lookupInterval = 2 * time.Second

// network is who the agent is in touch with. It is under the agent's lock.
type network struct {
	orders   map[net.Conn]*member.Order // of the controllers that are heard
	resolved []string
	peers    map[string]*peer // by address
}

type peer struct {
	report *member.Report // nil while it is silent
	since  time.Time      // when it was last heard anew
	hangUp context.CancelFunc
}

func newNetwork() network {
	return network{orders: map[net.Conn]*member.Order{}, peers: map[string]*peer{}}
}

// listen sends reports to whoever connects with the cluster's certificate, and takes orders from controllers.
func (a *agent) listen(ctx context.Context) error {
	return serve(ctx, names.AgentPort, func(conn net.Conn) error {
		end := &link.End[member.Order]{
			Out: &a.reports, Timeout: a.failureTimeout,
			Hear: func(order *member.Order) { a.hearController(ctx, conn, order) },
		}
		return end.Accept(ctx, conn, a.credentials, names.ControllerIdentity)
	})
}

// serve gives each link that comes to the port a goroutine.
func serve(ctx context.Context, port int, attend func(net.Conn) error) error {
	listener, err := link.ListenUntil(ctx, "tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				sleep(ctx, retry, nil)
				continue
			}
			go func() {
				err := attend(conn)
				slog.Debug("a link ended", "from", conn.RemoteAddr(), "error", err)
			}()
		}
	}()
	return nil
}

func (a *agent) hearController(ctx context.Context, conn net.Conn, order *member.Order) {
	a.update(func(s *member.Self, now time.Time) {
		delete(a.net.orders, conn)
		if order != nil {
			a.net.orders[conn] = order
			s.Ordered(*order, now)
		}
		s.Controller = slices.ContainsFunc(slices.Collect(maps.Values(a.net.orders)), func(o *member.Order) bool { return !o.Blind })
		a.dialPeers(ctx)
	})
}

// dialPeers links to every address that anyone names, and drops a link only when it is both unnamed and silent:
// a controller with an old view must not make a primary seem lost.
func (a *agent) dialPeers(ctx context.Context) {
	named := slices.Clone(a.net.resolved)
	for _, order := range a.net.orders {
		named = append(named, order.Peers...)
	}
	for address, p := range a.net.peers {
		if p.report == nil && len(named) > 0 && !slices.Contains(named, address) {
			p.hangUp()
			delete(a.net.peers, address)
		}
	}
	for _, address := range named {
		if a.net.peers[address] != nil || address == a.Address {
			continue
		}
		p := &peer{}
		var linked context.Context
		linked, p.hangUp = context.WithCancel(ctx)
		a.net.peers[address] = p
		end := &link.End[member.Report]{
			Out: &link.Feed{}, Timeout: a.failureTimeout,
			Hear: func(report *member.Report) { a.hearPeer(ctx, p, report) },
		}
		go end.Dial(linked, net.JoinHostPort(address, strconv.Itoa(names.AgentPort)), a.credentials)
	}
}

func (a *agent) hearPeer(ctx context.Context, p *peer, report *member.Report) {
	a.update(func(s *member.Self, now time.Time) {
		if report != nil && (p.report == nil || p.report.Repair != report.Repair) {
			a.sweep.ring() // it may wait for a slot or a checkpoint
		}
		if report != nil && report.Work.Awaits {
			a.hurry.ring()
		}
		if p.report == nil {
			p.since = now
		}
		p.report = report
		// A member that has moved is heard at its old address too, until that times out. The new one wins.
		s.Peers = map[record.MemberID]member.Report{}
		for _, p := range slices.SortedFunc(maps.Values(a.net.peers), func(p, q *peer) int { return p.since.Compare(q.since) }) {
			if p.report != nil && p.report.ID != s.ID {
				s.Peers[p.report.ID] = *p.report
			}
		}
		a.dialPeers(ctx)
	})
	a.look.ring()
}

// discover finds the peers by DNS while no controller names them, so that a cluster can restart without one.
func (a *agent) discover(ctx context.Context) {
	for sleep(ctx, lookupInterval, nil) {
		var addresses []string
		if !a.snapshot().Controller {
			lookup, cancel := context.WithTimeout(ctx, lookupInterval)
			var err error
			if addresses, err = net.DefaultResolver.LookupHost(lookup, a.Cluster.ServerName()); err != nil {
				slog.Debug("cannot look the peers up", "error", err)
			}
			cancel()
		}
		a.update(func(*member.Self, time.Time) {
			a.net.resolved = addresses
			a.dialPeers(ctx)
		})
	}
}

// serveProbe tells the kubelet whether PostgreSQL takes clients.
func (a *agent) serveProbe(ctx context.Context) error {
	listener, err := link.ListenUntil(ctx, "tcp", ":"+strconv.Itoa(names.ProbePort))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+names.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if !a.snapshot().Report(time.Now()).Serving {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	go func() {
		server := http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
		if err := server.Serve(listener); !errors.Is(err, net.ErrClosed) {
			slog.Error("the readiness probe is not served", "error", err)
		}
	}()
	return nil
}
