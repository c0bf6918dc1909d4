package rig

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Limits on waiting. They are far beyond what anything should take: they tell stuck from slow, and measure nothing.
const (
	Short = time.Minute     // for a reaction
	Long  = 3 * time.Minute // for pods to start, nodes to boot or data to be copied
)

const (
	pollInterval = 100 * time.Millisecond
	// checkLimit keeps one check that hangs on a dead peer from using up the whole wait.
	checkLimit = 5 * time.Second
)

// Await polls until check returns nil. On a timeout its error holds the check's last complaint and a diagnosis.
func (r *Rig) Await(ctx context.Context, what string, limit time.Duration, check func(context.Context) error) error {
	limit = min(limit, cmp.Or(r.Patience, limit))
	for deadline := time.Now().Add(limit); ; {
		checking, cancel := context.WithTimeout(ctx, checkLimit)
		err := check(checking)
		cancel()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return r.Explain(ctx, fmt.Errorf("waited %s for %s: %w", limit, what, err))
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

// Sleep is for the few cases in which the passing of time is itself the point.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
