// Package controller owns sync's loops: one talks to Git, and workers take one cluster at a time from what is
// declared to objects and a report. The workers never wait for Git.
package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/remote"
)

// leaseName is the Lease by which one replica leads.
const leaseName = "pgkeel-sync"

// Options are the settings of an installation.
type Options struct {
	Kubernetes *rest.Config
	// Pod and Namespace say who asks for the Lease, and where it is.
	Pod, Namespace string

	URL, Branch, Path, StatusBranch string
	// Credentials is the directory that holds the keys of the Git Secret.
	Credentials string
	Interval    time.Duration

	Bounds admit.Bounds
	Agent  objects.Image
	Log    *slog.Logger
}

func (o Options) check() error {
	for _, branch := range []string{o.Branch, o.StatusBranch} {
		if plumbing.NewBranchReferenceName(branch).Validate() != nil {
			return fmt.Errorf("%q is not the name of a branch", branch)
		}
	}
	switch {
	case o.Branch == o.StatusBranch:
		return errors.New("the status branch must not be the source branch")
	case o.Interval <= 0:
		return errors.New("the interval must be positive")
	case o.Pod == "" || o.Namespace == "":
		return errors.New("POD_NAME and POD_NAMESPACE must be set")
	}
	return nil
}

// Run syncs whenever this replica leads, until ctx ends. Each term starts afresh from Kubernetes and Git.
func Run(ctx context.Context, o Options) error {
	if err := o.check(); err != nil {
		return err
	}
	repository, err := remote.New(o.URL, o.Credentials)
	if err != nil {
		return err
	}
	leases, err := coordination.NewForConfig(o.Kubernetes)
	if err != nil {
		return err
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: o.Namespace, Name: leaseName},
		LockConfig: resourcelock.ResourceLockConfig{Identity: o.Pod},
		Client:     leases,
	}
	for ctx.Err() == nil {
		if err := whileLeading(ctx, lock, func(term context.Context) error { return lead(term, o, repository) }); err != nil {
			return err
		}
	}
	return nil
}

// whileLeading waits for the Lease and does the work for one term. It gives the Lease up only after the work has stopped.
func whileLeading(ctx context.Context, lock resourcelock.Interface, work func(context.Context) error) error {
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: 8 * time.Second, RenewDeadline: 6 * time.Second, RetryPeriod: time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() { elector.Run(election); close(resigned) }()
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
