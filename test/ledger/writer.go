package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// patience is how long a connection or a commit may hang before its attempt is given up, and counts for nothing.
const patience = 15 * time.Second

// Pace is how hard a writer works.
type Pace struct {
	// Pause is the rest after each commit.
	Pause time.Duration
	// Retry is the time between new connections during a stall.
	Retry time.Duration
	// Linger keeps a session on a standby open, to write the moment it is promoted. It suits a target that is one
	// server. Behind a Service a new connection has better chances.
	Linger bool
}

// Measuring is the pace at which time without commits is measured.
var Measuring = Pace{Pause: 5 * time.Millisecond, Retry: 50 * time.Millisecond}

// Writer inserts rows through one target until it is stopped.
type Writer struct {
	ledger   *Ledger
	target   Target
	pace     Pace
	cancel   context.CancelFunc
	attempts sync.WaitGroup

	mu       sync.Mutex
	newest   int       // the latest attempt that has had an answer
	answered time.Time // when any attempt last had one
	commits  []time.Time
	begun    time.Time // when the youngest of the acknowledged commits was sent
	failure  error
}

// Write starts a writer.
func (l *Ledger) Write(ctx context.Context, target Target, pace Pace) *Writer {
	ctx, cancel := context.WithCancel(ctx)
	w := &Writer{ledger: l, target: target, pace: pace, cancel: cancel, failure: errors.New("none")}
	w.attempts.Go(func() { w.supervise(ctx) })
	return w
}

// Stop ends the writer. Commits in flight are abandoned, and not acknowledged.
func (w *Writer) Stop() {
	w.cancel()
	w.attempts.Wait()
}

// CommittedSince is nil once a commit that was sent after that time has been acknowledged.
func (w *Writer) CommittedSince(t time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.begun.After(t) {
		return nil
	}
	return fmt.Errorf("no commit through %s since %s; last error: %w", w.target.Name, t.Format("15:04:05.000"), w.failure)
}

// LongestGap is the longest time between two acknowledged commits, the later of them after since.
// The time since the last commit counts too, so a stall that has not ended is not overlooked.
func (w *Writer) LongestGap(since time.Time) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return longestGap(w.commits, since, time.Now())
}

func longestGap(commits []time.Time, since, now time.Time) time.Duration {
	var longest time.Duration
	later := now
	for i := len(commits) - 1; i >= 0 && later.After(since); i-- {
		longest, later = max(longest, later.Sub(commits[i])), commits[i]
	}
	return max(longest, later.Sub(since))
}

// supervise adds an attempt on every tick of a stall. It ends none, because a slow one may yet succeed.
func (w *Writer) supervise(ctx context.Context) {
	tick := time.NewTicker(w.pace.Retry)
	defer tick.Stop()
	for attempt := 1; ctx.Err() == nil; attempt++ {
		if w.stalled() {
			w.attempts.Go(func() { w.note(w.session(ctx, attempt)) })
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}

func (w *Writer) stalled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.answered) > w.pace.Pause+w.pace.Retry
}

func (w *Writer) note(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failure = err
	}
}

// session writes on one connection until it fails or a newer attempt has taken over.
func (w *Writer) session(ctx context.Context, attempt int) error {
	connecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := w.target.Connect(connecting)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for {
		if err := w.step(ctx, conn); err != nil {
			return err
		}
		if !w.lead(attempt) {
			return nil
		}
		select {
		case <-time.After(w.pace.Pause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *Writer) step(ctx context.Context, conn *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if w.pace.Linger && conn.ParameterStatus("in_hot_standby") == "on" {
		return conn.Ping(ctx) // the answer brings news of a promotion, and fills no log with errors
	}
	row, begun := w.ledger.last.Add(1), time.Now()
	// When ctx ends, pgconn stops reading before it cancels the query. So the false success with which PostgreSQL
	// answers a cancelled wait for standbys is never seen here.
	if err := conn.Exec(ctx, fmt.Sprintf("INSERT INTO %s VALUES (%d)", w.ledger.table, row)).Close(); err != nil {
		return err
	}
	w.ledger.acknowledge(row)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.commits = append(w.commits, time.Now())
	if begun.After(w.begun) {
		w.begun = begun
	}
	return nil
}

// lead records an answer, and says whether the attempt is the one to carry on.
func (w *Writer) lead(attempt int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answered, w.newest = time.Now(), max(w.newest, attempt)
	return attempt == w.newest
}
