package ledger

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// habit is how one client of a crowd works.
type habit struct {
	pause time.Duration
	// fleeting makes a new connection for each transaction.
	fleeting bool
}

var habits = []habit{
	{pause: 10 * time.Millisecond}, {pause: 10 * time.Millisecond}, {pause: 30 * time.Millisecond}, {pause: 70 * time.Millisecond},
	{pause: 70 * time.Millisecond, fleeting: true},
}

// Crowd is clients as applications have them. Unlike a Writer, each waits for its one connection however long
// that stalls, and every error counts.
type Crowd struct {
	ledger  *Ledger
	target  Target
	cancel  context.CancelFunc
	clients sync.WaitGroup

	mu      sync.Mutex
	commits [][]time.Time // by client
	errors  []error
}

// Gather starts a crowd.
func (l *Ledger) Gather(ctx context.Context, target Target) *Crowd {
	ctx, cancel := context.WithCancel(ctx)
	c := &Crowd{ledger: l, target: target, cancel: cancel, commits: make([][]time.Time, len(habits))}
	for client := range habits {
		c.clients.Go(func() {
			for ctx.Err() == nil {
				if err := c.visit(ctx, client); err != nil && ctx.Err() == nil {
					c.mu.Lock()
					c.errors = append(c.errors, fmt.Errorf("at %s: %w", time.Now().Format("15:04:05.000"), err))
					c.mu.Unlock()
					time.Sleep(Measuring.Retry)
				}
			}
		})
	}
	return c
}

func (c *Crowd) visit(ctx context.Context, client int) error {
	connecting, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	conn, err := c.target.Connect(connecting)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for again := true; again; again = !habits[client].fleeting {
		if err := c.transact(ctx, conn); err != nil {
			return err
		}
		c.mu.Lock()
		c.commits[client] = append(c.commits[client], time.Now())
		c.mu.Unlock()
		time.Sleep(habits[client].pause)
	}
	return nil
}

// transact takes three round trips, so that a change of primary can fall inside the transaction.
func (c *Crowd) transact(ctx context.Context, conn *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	row := c.ledger.last.Add(1)
	for _, sql := range []string{"BEGIN", fmt.Sprintf("INSERT INTO %s VALUES (%d)", c.ledger.table, row), "COMMIT"} {
		if err := conn.Exec(ctx, sql).Close(); err != nil {
			return err
		}
	}
	c.ledger.acknowledge(row)
	return nil
}

// Stop ends the clients.
func (c *Crowd) Stop() {
	c.cancel()
	c.clients.Wait()
}

// Errors are all that the clients have seen.
func (c *Crowd) Errors() []error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.errors)
}

// CommittedSince is nil once every client has had a commit acknowledged after that time.
func (c *Crowd) CommittedSince(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for client, commits := range c.commits {
		if len(commits) == 0 || commits[len(commits)-1].Before(t) {
			return fmt.Errorf("client %d has had no commit through %s; the last errors: %v", client, c.target.Name, c.errors[max(0, len(c.errors)-3):])
		}
	}
	return nil
}

// LongestGap is the longest time that any one client went without a commit, its own pause included.
func (c *Crowd) LongestGap(since time.Time) (longest time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, commits := range c.commits {
		longest = max(longest, longestGap(commits, since, time.Now()))
	}
	return longest
}
