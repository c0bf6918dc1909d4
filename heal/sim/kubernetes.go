package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	// gracePeriod is how long a deleted pod may take to go.
	gracePeriod = 30 * time.Second
	// nodeTimeout is how long Kubernetes takes to notice a lost node, shortened like rebuildAfter.
	nodeTimeout = 4 * time.Second
	// addresses is few enough for one pod to get another's old address.
	addresses = maxPods + 2
)

// objects is what the Kubernetes API holds, or what a controller has seen of that.
type objects struct {
	accepted *api.Accepted
	document *document
	route    decide.Route
	replicas int
	pods     [maxPods]podObject
}

// document is the object that holds the record.
type document struct {
	revision int
	record   record.Record
	health   api.Health
}

// podObject is a pod as the API has it. Its uid is zero while there is none.
type podObject struct {
	uid int
	decide.Pod
}

// pod is one ordinal of the StatefulSet, with its node and its claim.
type pod struct {
	*world
	host       int
	name, node string
	address    string
	// down says that the node is off, and busy that all on it is slow.
	down, busy, cordoned bool
	// creating says that the StatefulSet is about to make the pod, and created counts how often it has.
	creating bool
	created  int

	volume *volume
	agent  *agent
	server *server
}

// declare is the first sync of a cluster.
func (w *world) declare(instances int) {
	spec := api.Spec{Instances: new(int32(instances))}.WithDefaults()
	spec.FailureTimeout.Duration, spec.RebuildAfter.Duration = failureTimeout, rebuildAfter
	w.api.accepted = &api.Accepted{Changed: epoch, Spec: spec, Birth: api.Birth{Allowed: true}}
	w.api.document = &document{}
}

func (w *world) instances() int { return int(*w.api.accepted.Spec.Instances) }

// accept changes what sync wants.
func (w *world) accept(change func(*api.Accepted)) {
	accepted := *w.api.accepted
	accepted.Changed = w.clock()
	if !accepted.Changed.After(w.api.accepted.Changed) {
		accepted.Changed = w.api.accepted.Changed.Add(1)
	}
	change(&accepted)
	w.api.accepted = &accepted
	w.publish(acceptedWatch)
}

// storeDocument writes the record and the health. Sync later remembers the system identifier that it finds there.
func (w *world) storeDocument(r record.Record, health api.Health) {
	if id := health.SystemID; id != "" && id != w.api.document.health.SystemID {
		w.after(w.takes(time.Second, false), func() {
			w.accept(func(a *api.Accepted) { a.Birth = api.Birth{SystemID: id} })
		})
	}
	w.api.document = &document{revision: w.api.document.revision + 1, record: r, health: health}
	w.publish(documentWatch)
}

// scale is the StatefulSet controller.
func (w *world) scale() {
	for _, p := range w.pods {
		switch wanted := p.host < w.api.replicas; {
		case !wanted:
			p.delete()
		case p.object().uid == 0 && !p.creating:
			p.creating = true
			w.after(w.takes(300*ms, false), p.create)
		}
	}
}

func (p *pod) object() *podObject { return &p.api.pods[p.host] }

func (p *pod) create() {
	if p.creating = false; p.host >= p.api.replicas {
		return
	}
	if p.volume == nil {
		id := record.MemberID(fmt.Sprint("m", len(p.volumes)))
		p.volume = &volume{pod: p.name, stored: member.Volume{Format: member.VolumeFormat, Cluster: cluster, ID: id, Data: member.Blank}}
		p.volumes = append(p.volumes, p.volume)
	}
	p.created++
	*p.object() = podObject{p.created, decide.Pod{Name: p.name, Cordoned: p.cordoned, Created: p.clock(), Claimed: epoch, Unready: p.clock()}}
	p.publish(podWatch)
	p.boot()
}

// boot has the kubelet start the agent soon.
func (p *pod) boot() {
	p.after(p.takes(time.Second, false), func() {
		switch object := p.object(); {
		case p.down || object.uid == 0 || p.agent != nil:
		case object.Terminating:
			p.remove()
		default:
			object.Node, object.NodeLost = p.node, false
			p.publish(podWatch)
			p.startAgent()
		}
	})
}

func (p *pod) startAgent() {
	for p.address == "" {
		address := fmt.Sprint("192.0.2.", 1+p.random.IntN(addresses))
		if !slices.ContainsFunc(p.pods[:], func(other *pod) bool { return other.address == address }) {
			p.address = address
		}
	}
	if p.detail == Steps {
		p.tell(Steps, p.name, "the agent starts as %s at %s, with %s data", p.volume.stored.ID, p.address, p.volume.stored.Data)
	}
	self := member.Boot(p.volume.stored, p.name, p.address, p.clock())
	self.Disk = p.volume.disk
	p.agent = &agent{pod: p, self: self, report: new(self.Report(p.clock())), streamed: map[record.MemberID]time.Duration{}}
	p.rewire()
}

// halt ends the container. PostgreSQL goes with the agent, which is its first process.
func (p *pod) halt() {
	p.agent, p.server = nil, nil
	p.rewire()
}

// probe is the kubelet's look at readiness.
func (p *pod) probe() {
	object, ready := p.object(), p.agent != nil && p.agent.report.Serving
	if object.uid == 0 || p.down || object.Ready == ready {
		return
	}
	if object.Ready, object.Unready = ready, p.clock(); ready {
		object.Unready = time.Time{}
	}
	p.publish(podWatch)
}

func (p *pod) powerOff() {
	p.down, p.address = true, ""
	p.halt()
	p.after(nodeTimeout, func() {
		if object := p.object(); p.down && object.Node != "" && !object.NodeLost {
			object.NodeLost, object.Ready, object.Unready = true, false, p.clock()
			p.publish(podWatch)
		}
	})
}

func (p *pod) powerOn() {
	if p.down && (p.volume == nil || !p.volume.unusable) {
		p.down = false
		p.boot()
	}
}

// delete asks the pod to go. On a node that is off it stays, terminating.
func (p *pod) delete() {
	object, a := p.object(), p.agent
	if object.uid == 0 || object.Terminating {
		return
	}
	object.Terminating = true
	p.publish(podWatch)
	if a == nil {
		p.boot()
		return
	}
	a.self.Terminated = p.clock()
	a.think()
	p.after(gracePeriod, func() {
		if p.agent == a {
			p.remove()
		}
	})
}

// remove is the end of the pod.
func (p *pod) remove() {
	p.halt()
	p.address, *p.object() = "", podObject{}
	p.publish(podWatch)
	p.scale()
}

// dropClaim removes the pod and its claim, so that both are made anew.
func (p *pod) dropClaim() {
	p.remove()
	p.volume = nil
}
