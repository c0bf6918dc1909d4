package pooler

import (
	"context"
	"log/slog"
	"sync"

	"github.com/pgkeel/pgkeel/heal/link"
)

// gate lets connections through to the primary while it is open, and has them wait while it is not.
type gate struct {
	// words tells the primary when a pause has taken effect.
	words link.Feed

	mu      sync.Mutex
	course  course
	tenure  context.Context // ends when the course leaves its primary
	depose  context.CancelFunc
	passing int
	changed signal
}

func newGate() *gate {
	g := &gate{}
	g.tenure, g.depose = context.WithCancel(context.Background())
	g.speak()
	return g
}

// steer sets the course. Every connection to another primary ends at once.
func (g *gate) steer(c course) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c == g.course {
		return
	}
	slog.Info("the course changed", "primary", c.primary.address, "term", c.primary.term, "open", c.open, "paused", c.pause != "", "connections", g.passing)
	if c.primary != g.course.primary {
		g.depose()
		g.tenure, g.depose = context.WithCancel(context.Background())
	}
	g.course = c
	g.speak()
	g.changed.raise()
}

func (g *gate) speak() {
	var w word
	if g.passing == 0 {
		w.Paused = g.course.pause
	}
	_ = g.words.Set(w) // a word always encodes
}

// look gives the course, and a channel that closes when it changes.
func (g *gate) look() (course, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.course, g.changed.next()
}

// enter waits until the gate is open. The connection counts until leave, and must end with the tenure.
func (g *gate) enter(ctx context.Context) (to primary, tenure context.Context, err error) {
	g.mu.Lock()
	for !g.course.open {
		changed := g.changed.next()
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return primary{}, nil, ctx.Err()
		}
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	g.passing++
	return g.course.primary, g.tenure, nil
}

func (g *gate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passing--
	g.speak()
}
