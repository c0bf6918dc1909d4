package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// watch is a kind of object. Each reaches a controller in order, and with its own delay.
type watch int

const (
	acceptedWatch watch = iota
	documentWatch
	routeWatch
	podWatch
	watches
)

// figures matches the position or the duration that ends a reason. A story leaves them out.
var figures = regexp.MustCompile(`(, at \S+ on timeline \d+|, [\d.]+ s| )$`)

// controller is one replica of heal.
type controller struct {
	*world
	host int
	name string
	// blind says that it cannot reach the API, and lagging that the API is slow for it.
	blind, lagging bool
	// memory is nil while it does not run.
	memory *memory
}

// memory is a controller's process.
type memory struct {
	*controller
	seen       objects
	arrives    [watches]time.Duration
	remembered record.Record
	reports    [maxPods]*member.Report
	order      *member.Order
	writing    bool
	viewed     []decide.Pod
}

func (c *controller) start() {
	if c.memory == nil && !c.blind {
		c.memory = &memory{controller: c, seen: c.api, remembered: c.api.document.record}
		c.memory.instruct()
		c.rewire()
	}
}

func (c *controller) stop() {
	c.memory = nil
	c.rewire()
}

func (c *controller) setBlind(blind bool) {
	if c.blind == blind {
		return
	}
	if c.blind = blind; c.memory != nil {
		c.memory.instruct()
		for kind := range watches {
			c.notify(kind)
		}
	}
}

// publish tells the controllers that an object has changed.
func (w *world) publish(kind watch) {
	for _, c := range w.controllers {
		c.notify(kind)
	}
}

func (c *controller) notify(kind watch) {
	m := c.memory
	if m == nil || c.blind {
		return
	}
	var update func()
	switch kind {
	case acceptedWatch:
		accepted := c.api.accepted
		update = func() { m.seen.accepted = accepted }
	case documentWatch:
		document := c.api.document
		update = func() { m.see(document) }
	case routeWatch:
		route := c.api.route
		update = func() { m.seen.route = route }
	default:
		replicas, pods := c.api.replicas, new(c.api.pods)
		update = func() { m.seen.replicas, m.seen.pods = replicas, *pods }
	}
	m.arrives[kind] = max(m.arrives[kind], c.now+c.takes(10*ms, c.lagging))
	c.queue.push(m.arrives[kind], func() {
		if c.memory == m {
			update()
			m.instruct()
			c.think()
		}
	})
}

func (m *memory) see(d *document) {
	if d.revision > m.seen.document.revision {
		m.seen.document = d
	}
	if d.record.After(m.remembered.Version) {
		m.remembered = d.record
	}
}

func (m *memory) current() message { return message{order: m.order} }

func (m *memory) receive(from int, received message) {
	m.reports[from] = received.report
	m.think()
}

// instruct sends the agents an order, if there is anything new in it.
func (m *memory) instruct() {
	r, last := &m.seen.document.record, m.order
	if last == nil || last.Record.Version != r.Version || !last.Settings.Changed.Equal(m.seen.accepted.Changed) || last.Blind != m.blind {
		m.order = &member.Order{Record: *r, Settings: m.view().Settings(), Blind: m.blind}
		m.broadcast(m.host, m.current())
	}
}

func (m *memory) view() decide.View {
	m.viewed = m.viewed[:0]
	for i := range m.seen.pods {
		if object := &m.seen.pods[i]; object.uid != 0 {
			m.viewed = append(m.viewed, object.Pod)
			m.viewed[len(m.viewed)-1].Report = m.reports[i]
		}
	}
	return decide.View{
		Now: m.clock(), Accepted: *m.seen.accepted, Record: m.seen.document.record, Health: m.seen.document.health,
		Remembered: m.remembered, Route: &m.seen.route, Replicas: &m.seen.replicas, Pods: m.viewed,
	}
}

func (c *controller) idle() bool { return c.memory != nil && !c.blind && !c.memory.writing }

// request sends one write, which lands even if the controller dies first.
func (m *memory) request(write func()) {
	m.writing = true
	m.after(m.takes(10*ms, m.lagging), func() {
		m.writing = false
		write()
	})
}

// think takes the next action, if there is one.
func (c *controller) think() {
	if !c.idle() {
		return
	}
	m := c.memory
	view := m.view()
	switch action := decide.Next(view).(type) {
	case nil:
	case decide.Swap:
		m.swap(action, action.Health(view))
	case decide.Route:
		m.route(action)
	case decide.Scale:
		m.resize(action.Replicas)
	case decide.Label:
		m.onPod(action.Pod, func(p *pod) {
			p.object().Role = action.Role
			c.publish(podWatch)
		})
	case decide.Restart:
		m.onPod(action.Pod, func(p *pod) {
			c.tell(Story, c.name, "restart %s: %s", p.name, action.Why)
			p.delete()
		})
	case decide.Discard:
		m.onPod(action.Pod, func(p *pod) {
			c.tell(Story, c.name, "discard %s: %s", p.name, action.Why)
			p.dropClaim()
			p.down, p.node = false, p.node+"'"
		})
	}
}

// onPod writes to a pod, provided that it is still the one that was seen.
func (m *memory) onPod(name string, write func(*pod)) {
	p := m.podNamed(name)
	uid := m.seen.pods[p.host].uid
	m.request(func() {
		if p.object().uid == uid {
			write(p)
		}
	})
}

func (m *memory) swap(swap decide.Swap, health api.Health) {
	seen, newest := m.seen.document, m.ledger.newest()
	// A restore with the present voters always lands: whether a majority of them is enough is for the checks to say.
	restores := swap.Record.After(seen.record.Version) && m.knows(swap.Record.Version) && slices.Equal(swap.Record.Voters, newest.Voters)
	misled := m.misled() && !restores
	m.request(func() {
		if m.api.document != seen || misled {
			return
		}
		if m.awaited == "swap" {
			m.awaited = ""
		}
		switch m.detail {
		case Steps:
			m.tell(Steps, m.name, "swap in %s: %s", describe(swap.Record), swap.Why)
		case Story:
			m.tell(Story, m.name, "term %d: %s", swap.Record.Term, figures.ReplaceAllString(swap.Why, ""))
		case Silent:
		}
		m.ledger.note(swap.Record)
		m.storeDocument(swap.Record, health)
		m.see(m.api.document)
	})
}

// misled is the limit of the protocol: the record was rolled back, and all who know the newest are out of this
// controller's reach. It cannot know that, so the simulation has it be slow: its swaps and scale-downs never land.
func (m *memory) misled() bool {
	newest := m.ledger.newest().Version
	return newest.After(m.seen.document.record.Version) && m.rolledBack() && !m.knows(newest)
}

// knows says whether this controller remembers that version, or hears a member that holds it.
func (m *memory) knows(version record.Version) bool {
	return m.remembered.Version == version || slices.ContainsFunc(m.viewed, func(p decide.Pod) bool {
		return p.Report != nil && p.Report.Record.Version == version
	})
}

func (m *memory) resize(replicas int) {
	misled := m.misled()
	m.request(func() {
		mayShrink := !misled && (!m.rolledBack() || m.newestKept(replicas))
		if replicas > m.api.replicas || replicas < m.api.replicas && mayShrink {
			m.tell(Story, m.name, "scale to %d", replicas)
			m.api.replicas = replicas
			m.publish(podWatch)
			m.scale()
		}
	})
}

func (m *memory) route(route decide.Route) {
	seen := m.seen.route
	m.request(func() {
		if m.api.route == seen {
			m.tell(Story, m.name, "route to %s", route.Pod)
			m.checkRoute(route)
			m.api.route = route
			m.publish(routeWatch)
		}
	})
}

// assess stores the health, if it has changed. That write competes with swaps, as both go to one object.
func (c *controller) assess() {
	if !c.idle() {
		return
	}
	seen, health := c.memory.seen.document, decide.Assess(c.memory.view())
	sameRole := func(a, b api.Instance) bool { return a.Role == b.Role }
	if health.Phase == seen.health.Phase && health.Message == seen.health.Message && slices.EqualFunc(health.Instances, seen.health.Instances, sameRole) {
		return
	}
	c.memory.request(func() {
		if c.api.document == seen {
			c.tell(Steps, c.name, "%s %s", health.Phase, health.Message)
			c.storeDocument(seen.record, health)
		}
	})
}

func describe(r record.Record) string {
	var voters []string
	for _, voter := range r.Voters {
		name := fmt.Sprintf("%s(%s)", voter.Pod, voter.ID)
		if r.Leads(voter.ID) {
			name += "*"
		}
		voters = append(voters, name)
	}
	return fmt.Sprintf("%s, %d of %s", r.Version, r.Copies, strings.Join(voters, " "))
}
