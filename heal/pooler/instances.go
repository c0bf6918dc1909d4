package pooler

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/record"
)

const (
	lookupInterval = time.Second
	// firstPatience serves for an instance that has not said how long it may be silent.
	firstPatience = 2 * time.Second
)

// primary is an instance for as long as it leads one term. The zero primary is none.
type primary struct {
	address string
	term    record.Term
}

// course is what the instances' notices add up to.
type course struct {
	primary primary
	// open says that the primary takes new connections.
	open  bool
	pause string
}

// instance is the link to one address.
type instance struct {
	notice *Notice // nil while it is silent
	at     time.Time
	hangUp context.CancelFunc
}

// plot finds the primary of the latest term that any instance tells of. So a primary is left as soon as one
// standby is fenced, whether or not it has heard of that itself.
func plot(instances map[string]*instance) course {
	var latest record.Term
	for _, i := range instances {
		if i.notice != nil {
			latest = max(latest, i.notice.Record.Term)
		}
	}
	var c course
	var at time.Time
	for address, i := range instances {
		// A primary that has moved is heard at its old address too, until that times out. The new one wins.
		if n := i.notice; n != nil && n.Leads && n.Record.Term == latest && i.at.After(at) {
			c, at = course{primary: primary{address, latest}, open: n.Serving && n.Pause == "", pause: n.Pause}, i.at
		}
	}
	return c
}

// instances keeps a link to every instance that DNS or another instance names.
type instances struct {
	port        int
	credentials *tls.Config
	words       *link.Feed
	// steer is told the course whenever it may have changed.
	steer func(course)
	// met says that some instance has been heard, which proves the network and the certificates.
	met atomic.Bool

	mu       sync.Mutex
	resolved []string
	links    map[string]*instance
}

// find looks the host up until the context ends.
func (s *instances) find(ctx context.Context, host string) {
	for ok := true; ok; ok = sleep(ctx, lookupInterval) {
		lookup, cancel := context.WithTimeout(ctx, 2*lookupInterval)
		addresses, err := net.DefaultResolver.LookupHost(lookup, host)
		cancel()
		if err != nil {
			slog.Debug("cannot look the instances up", "error", err)
			continue
		}
		s.mu.Lock()
		s.resolved = addresses
		s.relink(ctx)
		s.mu.Unlock()
	}
}

// relink drops a link only when it is both unnamed and silent.
func (s *instances) relink(ctx context.Context) {
	named := slices.Clone(s.resolved)
	for _, i := range s.links {
		if i.notice != nil {
			named = append(named, i.notice.Peers...)
		}
	}
	for address, i := range s.links {
		if i.notice == nil && !slices.Contains(named, address) {
			i.hangUp()
			delete(s.links, address)
		}
	}
	for _, address := range named {
		if s.links[address] == nil {
			s.links[address] = s.dial(ctx, address)
		}
	}
}

func (s *instances) dial(ctx context.Context, address string) *instance {
	linked, hangUp := context.WithCancel(ctx)
	i := &instance{hangUp: hangUp}
	var patience atomic.Int64
	end := &link.End[Notice]{
		Out:     s.words,
		Timeout: func() time.Duration { return cmp.Or(time.Duration(patience.Load()), firstPatience) },
		Hear: func(notice *Notice) {
			if notice != nil {
				patience.Store(int64(notice.Patience))
				s.met.Store(true)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			i.notice, i.at = notice, time.Now()
			s.steer(plot(s.links))
			s.relink(ctx)
		},
	}
	go end.Dial(linked, net.JoinHostPort(address, strconv.Itoa(s.port)), s.credentials)
	return i
}

// sleep waits for that long, and says whether the context still lasts.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
