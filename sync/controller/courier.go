package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/remote"
	"github.com/pgkeel/pgkeel/sync/sandbox"
	"github.com/pgkeel/pgkeel/sync/status"
)

const (
	// batchWindow is how long a push waits for more to tell.
	batchWindow = 200 * time.Millisecond
	// maxProblems is how many of the fleet's problems are committed.
	maxProblems = 100
	// sourcePatience is how many polls in a row must fail to read the source branch before that is committed.
	sourcePatience = 3
)

// courier is the one goroutine that talks to Git.
type courier struct {
	*fleet
	seen accept.Git
	// tip is the commit of the status branch that seen.Status was read from.
	tip *remote.Snapshot
	// empty says that the repository has no branch at all.
	empty bool
	// unread says why the source branch cannot be read, and attempts how often in a row that has happened.
	unread   error
	attempts int
	// complaint is the failure last logged.
	complaint string
	sandbox   sandbox.Sandbox
}

func (c *courier) run(ctx context.Context) {
	defer c.sandbox.Close()
	var backoff time.Duration
	for poll := time.NewTimer(0); ; {
		wake := c.outbox.Wake
		if backoff > 0 {
			wake = nil
		}
		var err error
		select {
		case <-ctx.Done():
			return
		case <-wake:
			time.Sleep(batchWindow)
		case <-poll.C:
			err = c.poll(ctx)
			poll.Reset(c.Interval)
		}
		if err == nil {
			err = c.push(ctx)
		}
		if err == nil {
			backoff = 0
			c.complain(c.unread)
		} else if ctx.Err() == nil {
			// A push may have lost a race or its answer, so it is tried again only after a poll.
			c.complain(err)
			backoff = min(max(2*backoff, batchWindow), c.Interval)
			poll.Reset(backoff)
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

// poll costs one listing of the branches unless one has moved. The status branch is read first, so that a spec
// never gets ahead of a pause.
func (c *courier) poll(ctx context.Context) error {
	err := c.read(ctx)
	c.seen.Reachable = err == nil
	c.see(c.seen)
	return err
}

func (c *courier) read(ctx context.Context) error {
	heads, err := c.remote.Heads(ctx)
	if err != nil {
		return err
	}
	c.empty = len(heads) == 0
	if head := heads[c.StatusBranch]; c.tip == nil || head != c.tip.Revision() {
		tip := remote.Unborn()
		if head != "" {
			if tip, err = c.remote.Fetch(ctx, c.StatusBranch); err != nil {
				return err
			}
		}
		if err := c.readStatus(tip, c.tip != nil && tip.Follows(c.tip)); err != nil {
			return err
		}
		c.outbox.Recheck()
	}
	// A source branch that cannot be read must not keep failovers out of the status branch.
	if c.unread = c.readSource(ctx, heads[c.Branch]); c.unread == nil {
		c.attempts = 0
	} else {
		c.attempts++
	}
	return ctx.Err()
}

func (c *courier) readSource(ctx context.Context, head string) error {
	switch head {
	case "":
		c.seen.Source, c.seen.Revision = nil, ""
		return fmt.Errorf("branch %s does not exist", c.Branch)
	case c.seen.Revision:
		return nil
	}
	commit, err := c.remote.Fetch(ctx, c.Branch)
	if err != nil {
		return err
	}
	contents, err := c.sandbox.Load(ctx, commit, c.Path)
	if err != nil {
		return fmt.Errorf("reading %s: %w", c.Branch, err)
	}
	c.seen.Source, c.seen.Revision = contents, commit.Revision()
	c.Log.Info("read the source branch", "revision", commit.Revision(), "clusters", len(contents.Clusters))
	return nil
}

func (c *courier) readStatus(tip *remote.Snapshot, follows bool) error {
	branch, err := status.Read(tip, c.seen.Status, follows)
	if err == nil {
		c.tip, c.seen.Status = tip, branch
	}
	return err
}

func (c *courier) push(ctx context.Context) error {
	if !c.seen.Reachable {
		return nil
	}
	commits, pushed := c.outbox.Draft(c.seen.Status, status.Source{Revision: c.seen.Revision, Problems: c.problems()})
	if len(commits) > 0 {
		tip, err := c.remote.Push(ctx, c.StatusBranch, c.tip, commits)
		if err != nil {
			return err
		}
		if err := c.readStatus(tip, true); err != nil {
			return err
		}
		c.see(c.seen)
		c.Log.Info("committed the status", "commits", len(commits), "revision", tip.Revision())
	}
	pushed()
	return nil
}

// problems are the faults that belong to no cluster.
func (c *courier) problems() []string {
	var problems []string
	add := func(format string, args ...any) { problems = append(problems, c.clean(fmt.Sprintf(format, args...))) }
	contents, branch := c.seen.Source, c.seen.Status
	switch {
	case c.empty:
		return nil // some hosts make the first branch that is pushed the default one
	case c.unread != nil && c.attempts < sourcePatience:
		return branch.Reported
	case c.unread != nil:
		add("%s", c.unread)
	}
	if contents == nil {
		contents = &source.Contents{}
	}
	for _, problem := range contents.Problems {
		add("%s", problem)
	}
	for _, problem := range branch.Problems {
		add("status branch: %s", problem)
	}
	unknown := func(id names.Cluster) bool {
		_, reported := branch.Reports[id]
		return id != pause.Everything && !reported && contents.Clusters[id] == nil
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
