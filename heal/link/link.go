// Package link owns the standing connections to an agent. Each side sends its latest message as a line of JSON
// whenever that changes, and an empty line as a heartbeat. Silence, not a broken connection, says that a side is gone.
package link

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// heartbeat is the longest pause between two lines. It does not grow with the timeout, which one side may
	// lower before the other knows.
	heartbeat = 250 * time.Millisecond
	maxLine   = 1 << 20
)

// Feed holds the latest message for any number of connections. The zero Feed sends only heartbeats.
type Feed struct {
	mu      sync.Mutex
	line    []byte
	changed chan struct{}
}

// Set replaces the message. Connections skip any that they have not sent yet.
func (f *Feed) Set(message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	f.mu.Lock()
	defer f.mu.Unlock()
	if !bytes.Equal(line, f.line) {
		if f.changed != nil {
			close(f.changed)
		}
		f.line, f.changed = line, nil
	}
	return nil
}

func (f *Feed) latest() (line []byte, changed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changed == nil {
		f.changed = make(chan struct{})
	}
	return f.line, f.changed
}

// End is one side of a link, which receives messages of type In.
type End[In any] struct {
	Out     *Feed
	Timeout func() time.Duration
	// Hear gets each new message, nil when the other side falls silent, and the last one again if it returns.
	Hear func(*In)

	mu     sync.Mutex
	last   *In
	heard  bool
	beats  uint64
	silent *time.Timer
}

// exchange runs one connection until it breaks.
func (e *End[In]) exchange(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		defer cancel()
		e.send(ctx, conn)
	}()

	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, maxLine)
	for conn.SetDeadline(time.Now().Add(2*e.Timeout())) == nil && lines.Scan() {
		var message *In
		if line := lines.Bytes(); len(line) > 0 {
			if err := json.Unmarshal(line, &message); err != nil {
				return err
			}
		}
		e.beat(message)
	}
	return errors.Join(lines.Err(), io.EOF)
}

func (e *End[In]) send(ctx context.Context, conn net.Conn) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	line, changed := e.Out.latest()
	for {
		if line == nil {
			line = []byte{'\n'}
		}
		if _, err := conn.Write(line); err != nil {
			return
		}
		// All links beat on the same grid, so that an idle process wakes once for all of them.
		every := min(heartbeat, e.Timeout()/4)
		timer.Reset(time.Until(time.Now().Truncate(every).Add(every)))
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			line = nil
		case <-changed:
			line, changed = e.Out.latest()
		}
	}
}

// beat notes a line, and starts the wait for the next.
func (e *End[In]) beat(message *In) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if message != nil {
		e.last = message
	}
	if e.last != nil && (message != nil || !e.heard) {
		e.heard = true
		e.Hear(e.last)
	}
	// The timeout runs in two parts. If this process was itself stalled through the first, the other side still
	// gets the whole second to be heard.
	e.beats++
	timeout := e.Timeout()
	e.after(timeout*2/3, func() { e.after(timeout/3, e.lose) })
}

// after calls then, under the lock, unless a line arrives first.
func (e *End[In]) after(wait time.Duration, then func()) {
	if e.silent != nil {
		e.silent.Stop()
	}
	beats := e.beats
	e.silent = time.AfterFunc(wait, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.beats == beats {
			then()
		}
	})
}

func (e *End[In]) lose() {
	if e.heard {
		e.heard = false
		e.Hear(nil)
	}
}

// ListenUntil opens a listener that closes when the context ends.
func ListenUntil(ctx context.Context, network, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, network, address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
	}
	return listener, err
}
