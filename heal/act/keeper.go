package act

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	// A keeper looks whenever something changes, and besides at these intervals for the rules that go by the clock.
	busyLook = 100 * time.Millisecond
	idleLook = 5 * time.Second

	// healthDelay keeps states that pass in a moment out of the status, and its writes out of a failover's way.
	healthDelay = 400 * time.Millisecond
	// writeTimeout bounds each request to the API server.
	writeTimeout = 5 * time.Second
)

// keeper looks after one cluster, in a goroutine of its own, so that no other cluster can delay it.
type keeper struct {
	*controller
	cluster names.Cluster
	log     *slog.Logger
	woken   chan struct{}
	agents  *agents
	answers answers
	// following holds the names of the further Services that are being routed.
	following sync.Map

	// accepted outlives its ConfigMap, and remembered the record's.
	accepted   *api.Accepted
	remembered record.Record
	// unreported is since when the stored health has been out of date.
	unreported time.Time
	// acted is when this keeper last took an action or saw a new record.
	acted time.Time
	// storageFaults says, by pod, what was found when its events were last investigated.
	storageFaults map[types.UID]string
	investigated  time.Time
}

func newKeeper(c *controller, cluster names.Cluster) *keeper {
	k := &keeper{
		controller: c, cluster: cluster, log: slog.With("cluster", cluster.String()),
		woken: make(chan struct{}, 1), answers: answers{},
	}
	k.agents = newAgents(cluster, k.wake)
	return k
}

func (k *keeper) wake() {
	select {
	case k.woken <- struct{}{}:
	default:
	}
}

func (k *keeper) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for wait := busyLook; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.woken:
		case <-time.After(wait):
		}
		if wait = busyLook; !k.cache.namespaces[k.cluster.Namespace].synced() {
			continue
		}
		// A look needs a large stack, which would stay with this goroutine for as long as the cluster rests.
		var look sync.WaitGroup
		var retired bool
		look.Go(func() { wait, retired = k.look(ctx) })
		if look.Wait(); retired {
			return
		}
	}
}

// look says when to look again, unless the cluster is gone.
func (k *keeper) look(ctx context.Context) (wait time.Duration, retired bool) {
	seen, err := k.observe(ctx)
	if wait = busyLook; err == nil && seen == nil {
		return wait, k.retire(k)
	}
	if err == nil {
		wait, err = k.tend(ctx, seen)
	}
	if err != nil && !lostRace(err) && ctx.Err() == nil {
		k.log.Warn("cannot act", "error", err)
		wait = 0
		time.Sleep(5 * busyLook)
	}
	return wait, false
}

// lostRace says that the other controller, or anyone else, was quicker. The next look sees what it did.
func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// tend tells the agents what is stored, does the most urgent thing, and says when to look again.
func (k *keeper) tend(ctx context.Context, seen *observation) (time.Duration, error) {
	v := seen.view
	order := member.Order{Record: v.Record, Settings: v.Settings(), Peers: k.agents.addresses(), Blind: k.blind.Load()}
	if err := k.agents.order(order); err != nil {
		return busyLook, err
	}
	k.routeFollowers(ctx, seen)
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	failed := k.agents.refresh(ctx, k.client)
	if action := decide.Next(v); action != nil && k.mayTake(action) {
		// An action that keeps being refused must not keep the status from saying what is wrong.
		if failed = k.take(ctx, seen, action); failed == nil || lostRace(failed) {
			k.acted, k.unreported = v.Now, time.Time{}
			return busyLook, failed
		}
	}
	if err := k.investigate(ctx, seen); err != nil {
		k.log.Warn("cannot read the events of a pending pod", "error", err)
	}

	health := decide.Assess(v)
	switch {
	case !k.leads.Load() || !k.agents.settled() || reflect.DeepEqual(health, v.Health):
		k.unreported = time.Time{}
	case k.unreported.IsZero():
		k.unreported = v.Now
	case v.Now.Sub(k.unreported) >= healthDelay:
		k.unreported = time.Time{}
		return busyLook, k.store(ctx, seen, v.Record, health)
	}
	if resting := health.Phase == api.Ready || health.Phase == api.Hibernated || health.Waiting != "" && health.Phase == api.Updating; resting && k.unreported.IsZero() && v.Now.Sub(k.acted) > idleLook {
		return idleLook, failed
	}
	return busyLook, failed
}

// mayTake leaves to the leader what could happen twice if both controllers did it. That, and the refusal of an
// Operation, also wait until the agents have had the time to be heard.
func (k *keeper) mayTake(action decide.Action) bool {
	switch a := action.(type) {
	case decide.Restart, decide.Discard:
		return k.leads.Load() && k.agents.settled()
	case decide.Swap:
		return a.Result == nil || a.Result.Succeeded || k.agents.settled()
	default:
		return true
	}
}
