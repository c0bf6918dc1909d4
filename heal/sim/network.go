package sim

import (
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
)

// network joins every host to every other, one direction at a time.
type network struct {
	cut   [hosts][hosts]bool
	slow  [hosts]bool
	links [hosts][hosts]link
}

// link carries reports or orders, in order. Heartbeats are not sent: an open link stands for them.
type link struct {
	open bool
	// free is when the last message sent will have arrived.
	free            time.Duration
	sent, delivered int
}

// message is a report or an order. With neither, it says that the sender has been silent for the failure timeout.
type message struct {
	report *member.Report
	order  *member.Order
}

// process is an agent or a controller, from its start to its end.
type process interface {
	// current is what it tells whoever connects.
	current() message
	receive(from int, m message)
}

// processOn is what runs on that host, or nil.
func (w *world) processOn(host int) process {
	switch {
	case host < maxPods && w.pods[host].agent != nil:
		return w.pods[host].agent
	case host >= maxPods && w.controllers[host-maxPods] != nil && w.controllers[host-maxPods].memory != nil:
		return w.controllers[host-maxPods].memory
	}
	return nil
}

func (w *world) latency(from, to int) time.Duration {
	return w.takes(4*ms, w.network.slow[from] || w.network.slow[to])
}

func (w *world) connected(a, b int) bool { return !w.network.cut[a][b] && !w.network.cut[b][a] }

// rewire opens and closes links after a process has come or gone, or the network has changed.
func (w *world) rewire() {
	for from := range hosts {
		for to := range hosts {
			l := &w.network.links[from][to]
			open := from != to && min(from, to) < maxPods && !w.network.cut[from][to] &&
				w.processOn(from) != nil && w.processOn(to) != nil
			if open == l.open {
				continue
			}
			if l.open = open; open {
				w.send(from, to, w.processOn(from).current())
			} else {
				w.expire(from, to)
			}
		}
	}
}

func (w *world) broadcast(from int, m message) {
	for to := range hosts {
		if w.network.links[from][to].open {
			w.send(from, to, m)
		}
	}
}

// send delivers a message even if its sender has died, or the link has been cut, in the meantime.
func (w *world) send(from, to int, m message) {
	l, receiver := &w.network.links[from][to], w.processOn(to)
	l.free = max(l.free, w.now+w.latency(from, to))
	l.sent++
	w.queue.push(l.free, func() {
		l.delivered++
		if w.processOn(to) == receiver {
			receiver.receive(from, m)
		}
	})
}

// expire lets the receiver notice the silence, which began at the last heartbeat.
func (w *world) expire(from, to int) {
	l := &w.network.links[from][to]
	sent := l.sent
	w.queue.push(max(l.free, w.now)+w.between(failureTimeout*4/5, failureTimeout), func() {
		if receiver := w.processOn(to); receiver != nil && l.delivered == sent {
			receiver.receive(from, message{})
		}
	})
}
