package pooler

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	// pausePatience is how long a primary waits for its poolers. Every other client of theirs waits as long.
	pausePatience = 3 * time.Second
	// longestPause ends a pause after which the primary has neither stopped nor heard of a new record.
	longestPause = 15 * time.Second
)

// Notice is what an instance tells poolers.
type Notice struct {
	// Record is the version that the instance has stored.
	Record record.Version `json:"record"`
	// Leads says that it is the primary of that term, and Serving that it lets clients in.
	Leads   bool `json:"leads,omitempty"`
	Serving bool `json:"serving,omitempty"`
	// Pause asks poolers to let go of their connections, and to repeat it once they have.
	Pause string `json:"pause,omitempty"`
	// Peers are the addresses of the other instances, which DNS may be slow to tell.
	Peers []string `json:"peers,omitempty"`
	// Patience is how long the instance may be silent before poolers give it up.
	Patience time.Duration `json:"patience"`
}

// word is all that a pooler can say to an instance.
type word struct {
	Paused string `json:"paused,omitempty"`
}

// Desk is an instance's side of its links to poolers. The zero Desk is ready for use.
type Desk struct {
	notices link.Feed

	mu      sync.Mutex
	notice  Notice
	words   map[net.Conn]word // of the poolers that are heard
	changed signal
}

// Attend serves one pooler until its connection breaks. One that is silent for the timeout is not waited for.
func (d *Desk) Attend(ctx context.Context, conn net.Conn, credentials *tls.Config, timeout func() time.Duration) error {
	end := &link.End[word]{Out: &d.notices, Timeout: timeout, Hear: func(w *word) { d.hear(conn, w) }}
	defer d.hear(conn, nil)
	return end.Accept(ctx, conn, credentials, names.PoolerIdentity)
}

func (d *Desk) hear(conn net.Conn, w *word) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.words == nil {
		d.words = map[net.Conn]word{}
	}
	if delete(d.words, conn); w != nil {
		d.words[conn] = *w
	}
	d.changed.raise()
}

// Post tells the poolers how the instance stands. A pause lasts until it stops serving or has another record.
func (d *Desk) Post(notice Notice) {
	d.amend(func(posted *Notice) {
		if notice.Serving && notice.Record == posted.Record {
			notice.Pause = posted.Pause
		}
		*posted = notice
	})
}

func (d *Desk) amend(change func(*Notice)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.notice)
	d.changed.raise()
	_ = d.notices.Set(d.notice) // a Notice always encodes
}

// Pause returns once no pooler has a connection to this instance, or once they have had their time.
func (d *Desk) Pause(ctx context.Context) {
	pause := rand.Text()
	d.amend(func(n *Notice) { n.Pause = pause })
	time.AfterFunc(longestPause, func() {
		d.amend(func(n *Notice) {
			if n.Pause == pause {
				n.Pause = ""
			}
		})
	})
	for expired := time.After(pausePatience); ; {
		busy, changed := d.busy(pause)
		if busy == 0 {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		case <-expired:
			slog.Warn("going on without some poolers, whose open transactions will fail", "poolers", busy)
			return
		}
	}
}

// busy counts the poolers that have yet to answer the pause. Only a primary that serves has any.
func (d *Desk) busy(pause string) (busy int, changed <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, w := range d.words {
		if d.notice.Leads && d.notice.Serving && w.Paused != pause {
			busy++
		}
	}
	return busy, d.changed.next()
}

// signal wakes all who wait for a change. It is under its owner's lock.
type signal struct{ raised chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}
