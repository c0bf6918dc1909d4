package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/remote"
	"github.com/pgkeel/pgkeel/sync/status"
)

const (
	// batchWindow is how long a push waits for more to tell.
	batchWindow = 200 * time.Millisecond
	// maxProblems is how many of the fleet's problems are committed.
	maxProblems = 100
	// Webhooks bring no more polls than this. Those beyond it are put off, not lost.
	hooksPerSecond, hookBurst = 2, 10
)

// courier is the goroutine that polls Git and writes the status branch.
type courier struct {
	*fleet
	repositories
	reader *reader
	// tip is the commit of the status branch that seen.Status was read from.
	tip *remote.Snapshot
	// empty says that the repository has no branch at all.
	empty bool
	// complaint is the failure last logged.
	complaint string

	// shared guards what the reader writes too.
	shared  sync.Mutex
	seen    accept.Git
	reading reading
}

func newCourier(f *fleet, r repositories) *courier {
	return &courier{fleet: f, repositories: r, reader: newReader(f), tip: remote.Unborn()}
}

func (c *courier) run(ctx context.Context) {
	defer c.Metrics.Offer(c.measure)()
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() { c.reader.run(ctx, c.publish) })

	limiter := rate.NewLimiter(hooksPerSecond, hookBurst)
	hooks, wake := c.hooks, c.outbox.Wake
	var batch <-chan time.Time
	var backoff time.Duration
	for poll := time.NewTimer(0); ctx.Err() == nil; {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-hooks:
			hooks = nil
			poll.Reset(limiter.Reserve().Delay())
			continue
		case <-wake:
			wake, batch = nil, time.After(batchWindow)
			continue
		case <-batch:
		case <-poll.C:
			hooks, err = c.hooks, c.poll(ctx)
			poll.Reset(c.Interval)
		}
		if err == nil {
			err = c.push(ctx)
		}
		if wake, batch = c.outbox.Wake, nil; err == nil {
			backoff = 0
		} else {
			// A push may have lost a race or its answer, so it is tried again only after a poll.
			wake, backoff = nil, min(max(2*backoff, batchWindow), c.Interval)
			poll.Reset(backoff)
		}
		if _, reading := c.view(); ctx.Err() == nil {
			c.complain(cmp.Or(err, reading.fault))
		}
	}
}

// complain logs a failure when it begins and when it ends.
func (c *courier) complain(err error) {
	complaint := ""
	if err != nil {
		complaint = c.clean(err.Error())
	}
	switch {
	case complaint == c.complaint:
	case err == nil:
		c.Log.Info("Git works again")
	default:
		c.Log.Warn("trouble with Git", "error", complaint)
	}
	c.complaint = complaint
}

func (c *courier) view() (accept.Git, reading) {
	c.shared.Lock()
	defer c.shared.Unlock()
	return c.seen, c.reading
}

// update changes what the workers see.
func (c *courier) update(change func()) {
	c.shared.Lock()
	defer c.shared.Unlock()
	// With the status branch alone, they would take a cluster that it tells of for one that is no longer declared.
	if change(); c.reading != (reading{}) {
		c.see(c.seen)
	}
}

// publish is called by the reader.
func (c *courier) publish(r reading) {
	c.update(func() {
		if r != c.reading {
			signal(c.outbox.Wake) // the problems may have changed
		}
		c.reading, c.seen.Source, c.seen.Revision, c.seen.Lineage = r, r.contents, r.revision, r.lineage
	})
}

// poll costs one listing of the branches unless one has moved. The status branch is read first, so that a spec
// never gets ahead of a pause.
func (c *courier) poll(ctx context.Context) error {
	listing, err := c.statusRemote.List(ctx)
	if err != nil {
		c.update(func() { c.seen.Reachable = false })
		return err
	}
	err = c.fetchStatus(ctx, listing)
	c.update(func() { c.seen.Reachable = err == nil })
	if err == nil && c.statusRemote == c.sourceRemote {
		c.empty = len(listing.Heads) == 0
		c.reader.offer(listing)
		return nil
	}
	if listing.Close(); err == nil {
		c.reader.offer(nil)
	}
	return err
}

func (c *courier) fetchStatus(ctx context.Context, listing *remote.Listing) error {
	tip, err := listing.Fetch(ctx, c.StatusBranch, c.tip)
	if seen, _ := c.view(); err != nil || tip == c.tip && seen.Status != nil {
		return err
	}
	if c.Verify {
		if tip, err = c.statusRemote.Guard(ctx, c.StatusBranch, tip); err != nil {
			return err
		}
	}
	if err := c.readStatus(tip, tip.Follows(c.tip)); err != nil {
		return err
	}
	c.outbox.Recheck()
	return nil
}

func (c *courier) readStatus(tip *remote.Snapshot, follows bool) error {
	seen, _ := c.view()
	branch, err := status.Read(tip, seen.Status, follows)
	if err == nil {
		c.tip = tip
		c.update(func() { c.seen.Status, c.seen.Reachable = branch, true })
	}
	return err
}

func (c *courier) push(ctx context.Context) error {
	seen, reading := c.view()
	if !seen.Reachable {
		return nil
	}
	commits, pushed := c.outbox.Draft(seen.Status, status.Source{Revision: seen.Revision, Problems: c.problems(reading, seen.Status)})
	if len(commits) > 0 {
		tip, err := c.statusRemote.Push(ctx, c.StatusBranch, c.tip, commits)
		if err != nil {
			return err
		}
		if err := c.readStatus(tip, true); err != nil {
			return err
		}
		c.Log.Info("committed the status", "commits", len(commits), "revision", tip.Revision())
	}
	pushed()
	return nil
}

// problems are the faults that belong to no cluster.
func (c *courier) problems(r reading, branch *status.Branch) []string {
	var problems []string
	add := func(format string, args ...any) { problems = append(problems, c.clean(fmt.Sprintf(format, args...))) }
	switch {
	case c.empty:
		return nil // some hosts make the first branch that is pushed the default one
	case r == reading{}, r.fault != nil && r.attempts < sourcePatience:
		return branch.Reported
	case r.fault != nil:
		add("%s", r.fault)
	}
	contents := cmp.Or(r.contents, &source.Contents{})
	// Until every unit is built, nothing is known to be fixed, and no cluster to be missing.
	building := len(contents.Pending) > 0
	if building {
		problems = append(problems, branch.Reported...)
	}
	for _, problem := range contents.Problems {
		add("%s", problem)
	}
	for _, problem := range branch.Problems {
		add("status branch: %s", problem)
	}
	unknown := func(id names.Cluster) bool {
		_, reported := branch.Reports[id]
		return !building && id != pause.Everything && !reported && contents.Clusters[id] == nil
	}
	for _, flags := range []map[names.Cluster]pause.Flag{contents.Flags, branch.Flags} {
		for id := range flags {
			if unknown(id) {
				add("%s: there is no cluster %s", pause.File(id), id)
			}
		}
	}
	for id, requests := range contents.Operations {
		if unknown(id) {
			add("operation %s: there is no cluster %s", requests[0].Name, id)
		}
	}
	slices.Sort(problems)
	problems = slices.Compact(problems)
	return problems[:min(len(problems), maxProblems)]
}
