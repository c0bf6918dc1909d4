// Package ledger is the client by which databases are judged. Its writers insert unique rows and remember which
// were acknowledged, and when. It speaks plain PostgreSQL and knows nothing of what runs the servers.
package ledger

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Ledger is one table, and the rows of it whose commits were acknowledged.
type Ledger struct {
	table string
	last  atomic.Int64

	mu           sync.Mutex
	acknowledged []int64
}

// Create makes a ledger in a new table, so that no earlier run's rows can stand in for lost ones.
func Create(ctx context.Context, primary Target) (*Ledger, error) {
	l := &Ledger{table: "ledger_" + strconv.FormatInt(time.Now().UnixNano(), 36)}
	if _, err := primary.Query(ctx, "CREATE TABLE "+l.table+" (id bigint PRIMARY KEY)"); err != nil {
		return nil, err
	}
	return l, nil
}

// Acknowledged lists the rows acknowledged so far. A later list begins with an earlier one, until Reset.
func (l *Ledger) Acknowledged() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.acknowledged)
}

// Reset makes these the only rows that have been acknowledged.
func (l *Ledger) Reset(rows []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = slices.Clone(rows)
}

func (l *Ledger) acknowledge(row int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acknowledged = append(l.acknowledged, row)
}

// Missing returns those of the rows that a server does not show. A standby may only be late with them.
func (l *Ledger) Missing(ctx context.Context, server Target, rows []int64) ([]int64, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	found, err := server.Query(ctx, fmt.Sprintf("SELECT id FROM %s WHERE id >= %d", l.table, slices.Min(rows)))
	if err != nil {
		return nil, err
	}
	present := make(map[string]bool, len(found))
	for _, id := range found {
		present[id] = true
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row int64) bool { return present[strconv.FormatInt(row, 10)] }), nil
}
