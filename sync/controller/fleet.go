package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
	"github.com/pgkeel/pgkeel/sync/remote"
	"github.com/pgkeel/pgkeel/sync/status"
)

const (
	workers     = 16
	passTimeout = 30 * time.Second
	// retryEvery is how often a cluster is looked at while it waits for something that sends no event.
	retryEvery = 5 * time.Second
)

// fleet is one term of leadership.
type fleet struct {
	Options
	kube   *kube.Client
	remote *remote.Remote
	outbox *status.Outbox
	queue  workqueue.TypedRateLimitingInterface[names.Cluster]
	git    atomic.Pointer[accept.Git]
	// pulse is doubtful, beating or silent.
	pulse atomic.Int32

	mu       sync.Mutex
	memories map[names.Cluster]*memory
}

// memory is what the leader keeps of a cluster between passes. It outranks the copy in Kubernetes, so that
// editing or deleting that copy is drift like any other.
type memory struct {
	// loaded says that state has been read from Kubernetes, or from the status branch in its place.
	loaded      bool
	state       accept.State
	credentials objects.Credentials
	damper      status.Damper
	// failingSince is when applying began to fail, and complaint the failure last logged.
	failingSince time.Time
	complaint    string
	// term is the latest that heal has told of, and termSeen when that was news.
	term     uint32
	termSeen time.Time
}

func lead(ctx context.Context, o Options, git repositories) error {
	client, err := kube.New(o.Kubernetes, o.Bounds.Namespaces)
	if err != nil {
		return err
	}
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[names.Cluster](10*time.Millisecond, retryEvery)
	f := &fleet{
		Options: o, kube: client, remote: git.sourceRemote, outbox: status.NewOutbox(),
		queue: workqueue.NewTypedRateLimitingQueue(backoff), memories: map[names.Cluster]*memory{},
	}
	f.git.Store(&accept.Git{})
	o.Log.Info("leading")

	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, f.queue.ShutDown)
	group.Go(func() error { return client.Watch(ctx, f.queue.Add) })
	group.Go(func() error { newCourier(f, git).run(ctx); return nil })
	group.Go(func() error { f.feelPulse(ctx); return nil })
	for range workers {
		group.Go(func() error { f.work(ctx); return nil })
	}
	return group.Wait()
}

func (f *fleet) work(ctx context.Context) {
	for {
		id, shutDown := f.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		switch err := f.reconcile(ctx, id); {
		case err == nil:
			f.queue.Forget(id)
		case errors.Is(err, kube.ErrLoading):
			f.queue.AddAfter(id, 100*time.Millisecond)
		default:
			if m := f.remember(id); !isRace(err) && ctx.Err() == nil && m.complaint != err.Error() {
				m.complaint = err.Error()
				f.Log.Warn("cannot sync", "cluster", id.String(), "error", f.clean(m.complaint))
			}
			f.queue.AddRateLimited(id)
		}
		f.queue.Done(id)
	}
}

// isRace tells the errors that only mean that a cache was behind.
func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// see hands what was read of Git to the workers, and wakes them for the clusters that it concerns.
func (f *fleet) see(git accept.Git) {
	old := *f.git.Swap(&git)
	if old == git {
		return
	}
	f.mu.Lock()
	ids := slices.AppendSeq(git.Clusters(), maps.Keys(f.memories))
	f.mu.Unlock()
	for _, id := range ids {
		if git.Differs(old, id) {
			f.queue.Add(id)
		}
	}
}

func (f *fleet) remember(id names.Cluster) *memory {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.memories[id] == nil {
		f.memories[id] = &memory{state: accept.State{ID: id}}
	}
	return f.memories[id]
}

func (f *fleet) forget(id names.Cluster) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.memories, id)
	f.outbox.Forget(id)
}

// clean makes text fit to be shown or committed.
func (f *fleet) clean(text string) string {
	const most = 2000
	line := []rune(status.OneLine(f.remote.Scrub(text)))
	if len(line) > most {
		return string(line[:most]) + "..."
	}
	return string(line)
}
