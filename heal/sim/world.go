// Package sim owns the deterministic simulation of failover. It runs the real decisions of controllers and agents
// in virtual time, against models of PostgreSQL, Kubernetes and the network, and checks the promises after every event.
//
// A run is a script of faults (see script.go). Run makes one up from a seed and Play takes a written one; the same
// script always gives the same transcript, and a transcript is itself a script.
//
//	go test ./heal/sim -run Seeds -timeout 0 -seeds 1000000
//	go test ./heal/sim -run Seeds -v -seed 42
package sim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	ms = time.Millisecond

	maxPods     = 5
	controllers = 2
	// Hosts number the ends of the network: first the pods by ordinal, then the controllers.
	hosts = maxPods + controllers

	failureTimeout = 1500 * ms
	// rebuildAfter is far below the default, so that short runs reach it.
	rebuildAfter = 12 * time.Second
	// maxEvents ends a run in which the parts keep each other busy for ever.
	maxEvents = 300_000
)

var (
	epoch   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	cluster = names.Cluster{Namespace: "prod", Name: "shop"}
)

// Detail is how much a transcript tells.
type Detail int

// The levels of detail.
const (
	Silent Detail = iota
	Story         // what controllers do, without times
	Steps         // also every step of every agent and each acknowledged commit, with times
)

// world is one cluster and all that surrounds it.
type world struct {
	now    time.Duration
	queue  queue
	events int
	random *rand.Rand
	// rough says that now and then something takes far longer than usual.
	// steady says that nothing varies at all, which keeps written scenarios from changing with every random draw.
	rough, steady bool

	pods        [maxPods]*pod
	controllers [controllers]*controller
	network     network
	api         objects
	ledger      ledger
	volumes     []*volume

	// awaited is what the script waits for: a kind of step, or "swap".
	awaited string

	detail     Detail
	transcript strings.Builder
	violation  *Violation
}

// begin declares a cluster of that size.
func (w *world) begin(instances int, seed uint64) {
	w.random, w.steady = rand.New(rand.NewPCG(seed, 1)), seed == 0
	w.ledger.targets, w.ledger.sowings = map[string]*entry{}, map[record.Term]*entry{}
	for i := range w.pods {
		w.pods[i] = &pod{world: w, host: i, name: cluster.Pod(i), node: fmt.Sprint("n", i)}
	}
	w.declare(instances)
	for i := range w.controllers {
		w.controllers[i] = &controller{world: w, host: maxPods + i, name: fmt.Sprint("heal-", i)}
		w.controllers[i].start()
	}
	w.tick()
}

// tick stands for every timer in the real programs, and for clients that never tire.
func (w *world) tick() {
	for _, p := range w.pods {
		if p.agent != nil {
			p.agent.monitor()
		}
		p.probe()
	}
	for _, c := range w.controllers {
		c.think()
		c.assess()
	}
	w.write()
	w.after(w.between(250*ms, 650*ms), w.tick)
}

// run lets events happen until that time has passed, a promise is broken, or done says so.
func (w *world) run(d time.Duration, done func() bool) {
	end := w.now + d
	for w.violation == nil && !done() {
		w.replicate()
		if w.queue.first() > end {
			w.now = end
			return
		}
		next := w.queue.pop()
		w.now = next.at
		next.do()
		w.checkWriters()
		if w.events++; w.events > maxEvents {
			w.fail(Recovers, "the cluster never comes to rest")
		}
	}
}

func (w *world) wait(d time.Duration) { w.run(d, func() bool { return false }) }

func (w *world) clock() time.Time { return epoch.Add(w.now) }

func (w *world) after(d time.Duration, do func()) { w.queue.push(w.now+d, do) }

func (w *world) between(least, most time.Duration) time.Duration {
	if w.steady {
		return (least + most) / 2
	}
	return least + time.Duration(w.random.Int64N(int64(most-least)+1))
}

// takes is how long something lasts that usually needs up to that time.
func (w *world) takes(usual time.Duration, slow bool) time.Duration {
	d := w.between(usual/5, usual)
	switch {
	case slow && w.random.IntN(2) == 0:
		d += w.between(0, 2*failureTimeout)
	case w.rough && w.random.IntN(25) == 0:
		d += w.between(0, failureTimeout/2)
	}
	return d
}

// tell adds a line to the transcript, if that is to have such detail.
func (w *world) tell(detail Detail, who, format string, args ...any) {
	if w.detail < detail {
		return
	}
	if w.detail == Steps {
		fmt.Fprintf(&w.transcript, "%8.3f %-7s", w.now.Seconds(), who)
	}
	fmt.Fprintf(&w.transcript, "  "+format+"\n", args...)
}
