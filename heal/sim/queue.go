package sim

import "time"

// queue holds the events to come. Those of one instant keep their order, which in-order links rely on.
// It is a heap of its own because container/heap allocates for each event.
type queue struct {
	heap   []event
	pushed uint64
}

type event struct {
	at    time.Duration
	order uint64
	do    func()
}

func (e event) before(other event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

func (q *queue) first() time.Duration { return q.heap[0].at }

func (q *queue) push(at time.Duration, do func()) {
	q.pushed++
	q.heap = append(q.heap, event{at, q.pushed, do})
	h := q.heap
	for i := len(h) - 1; i > 0 && h[i].before(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (q *queue) pop() event {
	first, last := q.heap[0], len(q.heap)-1
	q.heap[0] = q.heap[last]
	q.heap = q.heap[:last]
	h := q.heap
	for i, child := 0, 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return first
}
