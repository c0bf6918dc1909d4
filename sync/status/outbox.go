package status

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/remote"
)

const (
	// maxWaiting is how many states of one cluster are kept while Git is down. Beyond it the oldest are skipped.
	maxWaiting = 100
	// maxBatch is the number of commits after which a push is full.
	maxBatch = 200
)

// update is one state of a cluster.
type update struct {
	id      names.Cluster
	report  Report
	journal []api.Event
	// gone says that nothing is left of the cluster in Git or Kubernetes.
	gone bool
	time time.Time
}

// Outbox holds, in order, the states that have yet to be committed.
type Outbox struct {
	// Wake receives when there is something new.
	Wake chan struct{}

	mu      sync.Mutex
	queue   []*update
	waiting map[names.Cluster]int
	latest  map[names.Cluster]*update
}

// NewOutbox returns an empty Outbox.
func NewOutbox() *Outbox {
	return &Outbox{Wake: make(chan struct{}, 1), waiting: map[names.Cluster]int{}, latest: map[names.Cluster]*update{}}
}

// Publish notes the state of a cluster, with heal's latest events.
func (o *Outbox) Publish(id names.Cluster, report Report, journal []api.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if last := o.latest[id]; last != nil && reflect.DeepEqual(last.report, report) && reflect.DeepEqual(last.journal, journal) {
		return
	}
	o.latest[id] = &update{id: id, report: report, journal: journal, time: time.Now().UTC()}
	o.enqueue(o.latest[id])
}

// Forget notes that nothing is left of a cluster.
func (o *Outbox) Forget(id names.Cluster) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.latest, id)
	o.enqueue(&update{id: id, gone: true, time: time.Now().UTC()})
}

// Recheck has every cluster compared with the branch again, after someone else has moved it.
func (o *Outbox) Recheck() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, last := range o.latest {
		if o.waiting[id] == 0 {
			o.enqueue(last)
		}
	}
}

func (o *Outbox) enqueue(u *update) {
	if o.waiting[u.id] == maxWaiting {
		o.remove(o.queue[slices.IndexFunc(o.queue, func(old *update) bool { return old.id == u.id })])
	}
	o.queue = append(o.queue, u)
	o.waiting[u.id]++
	o.wake()
}

func (o *Outbox) wake() {
	select {
	case o.Wake <- struct{}{}:
	default:
	}
}

func (o *Outbox) remove(u *update) {
	if i := slices.Index(o.queue, u); i >= 0 {
		o.queue = slices.Delete(o.queue, i, i+1)
		if o.waiting[u.id]--; o.waiting[u.id] == 0 {
			delete(o.waiting, u.id)
		}
	}
}

// Source is what commits say about the source branch.
type Source struct {
	Revision string
	// Problems are the faults that belong to no cluster.
	Problems []string
}

// Draft returns the commits that bring the branch up to date, and a function to call once they are pushed.
func (o *Outbox) Draft(branch *Branch, source Source) (commits []remote.Commit, pushed func()) {
	o.mu.Lock()
	queue := slices.Clone(o.queue)
	o.mu.Unlock()

	newest := map[names.Cluster]*update{}
	for _, u := range queue {
		newest[u.id] = u
	}
	d := newDraft(branch, source)
	for i, u := range queue {
		if len(d.commits) >= maxBatch {
			queue = queue[:i]
			break
		}
		// A push can succeed and yet report an error. The newest state counts whatever any clock says.
		if u == newest[u.id] || u.time.After(branch.Reports[u.id].Updated) {
			d.update(u)
		}
	}
	return d.finish(), func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, u := range queue {
			o.remove(u)
		}
		if len(o.queue) > 0 {
			o.wake()
		}
	}
}
