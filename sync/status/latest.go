package status

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Latest gives the newest report on each cluster, whether or not it has been committed.
func (o *Outbox) Latest() iter.Seq2[names.Cluster, Report] {
	o.mu.Lock()
	defer o.mu.Unlock()
	updates := slices.Collect(maps.Values(o.latest))
	return func(yield func(names.Cluster, Report) bool) {
		for _, u := range updates {
			if !yield(u.id, u.report) {
				return
			}
		}
	}
}

// Backlog is for how long the oldest state that is not yet committed has waited.
func (o *Outbox) Backlog(now time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == 0 {
		return 0
	}
	return now.Sub(o.queue[0].time)
}
