// Package lease owns how one of the controller's replicas comes to lead, for sync and heal alike.
package lease

import (
	"context"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// margin is how much sooner a leader that cannot renew the Lease stops than another may take it.
const margin = 2 * time.Second

// Candidate is one replica's part in an election.
type Candidate struct {
	Leases coordination.LeasesGetter
	// Namespace and Name are those of the Lease, and Identity is what the replica writes in it.
	Namespace, Name, Identity string
	// Duration is for how long a Lease that is not renewed stays its holder's.
	Duration time.Duration

	elector atomic.Pointer[leaderelection.LeaderElector]
}

// Run does the work each time that this replica leads, until ctx ends or the work fails. The work's context ends
// with the term. Terms never overlap, and the Lease is given up only after the work has returned.
func (c *Candidate) Run(ctx context.Context, work func(term context.Context) error) (err error) {
	for err == nil && ctx.Err() == nil {
		err = c.term(ctx, work)
	}
	return err
}

// Rival is the identity of the other replica, if that is known to lead.
func (c *Candidate) Rival() string {
	elector := c.elector.Load()
	if elector == nil || elector.IsLeader() {
		return ""
	}
	return elector.GetLeader()
}

func (c *Candidate) term(ctx context.Context, work func(context.Context) error) error {
	// The library calls back from a goroutine that it does not wait for, so the work runs here instead.
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name},
			Client:    c.Leases, LockConfig: resourcelock.ResourceLockConfig{Identity: c.Identity},
		},
		LeaseDuration: c.Duration, RenewDeadline: c.Duration - margin, RetryPeriod: time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	c.elector.Store(elector)
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() { elector.Run(campaign); close(resigned) }()
	defer func() { resign(); <-resigned }()

	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		term, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		return work(term)
	}
}
