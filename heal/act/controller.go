// Package act owns the heal controller: it keeps a view of each cluster from Kubernetes and from the agents, and
// carries out what package decide makes of it. Every replica acts, because the node that dies may hold any of them.
package act

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgkeel/pgkeel/kubeapi"
	"github.com/pgkeel/pgkeel/lease"
	"github.com/pgkeel/pgkeel/observe/metrics"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	leaseDuration = 5 * time.Second
	// apiProbe is how often the controller checks that it can reach the API server, and how long that may take.
	apiProbe = 2 * time.Second
)

// Options say where the controller runs and where it looks.
type Options struct {
	Pod, Namespace string
	Namespaces     []string
	// Metrics, unless nil, is offered the figures.
	Metrics *metrics.Endpoint
}

type controller struct {
	client kubeapi.Interface
	cache  *objectCache
	// leads says that this replica does what one is enough for: it reports health and restarts pods.
	// Nothing that safety or the speed of a failover rests on is among that.
	leads atomic.Bool
	blind atomic.Bool

	mu      sync.Mutex
	keepers map[names.Cluster]*keeper
}

// Run heals the clusters in the namespaces until the context ends.
func Run(ctx context.Context, client kubeapi.Interface, options Options) error {
	c := &controller{client: client, keepers: map[names.Cluster]*keeper{}}
	c.cache = newObjectCache(client, options.Namespaces)
	if err := c.cache.start(ctx, func(cluster names.Cluster) { c.wake(ctx, cluster) }, c.wakeAll); err != nil {
		return err
	}
	go c.watchAPI(ctx)
	defer options.Metrics.Offer(newMeter(c).measure)()
	slog.Info("healing", "namespaces", options.Namespaces)

	candidate := &lease.Candidate{
		Leases: client.CoordinationV1(), Namespace: options.Namespace, Name: names.HealLease, Identity: options.Pod, Duration: leaseDuration,
	}
	return candidate.Run(ctx, func(term context.Context) error {
		c.leads.Store(true)
		defer c.leads.Store(false)
		c.wakeAll()
		<-term.Done()
		return nil
	})
}

// wake has the cluster's keeper look again, and starts one if there is none.
func (c *controller) wake(ctx context.Context, cluster names.Cluster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.keepers[cluster]
	if k == nil {
		k = newKeeper(c, cluster)
		c.keepers[cluster] = k
		go k.run(ctx)
	}
	k.wake()
}

func (c *controller) wakeAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.keepers {
		k.wake()
	}
}

// retire forgets a keeper whose cluster is gone, unless it has been woken since it saw that.
func (c *controller) retire(k *keeper) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(k.woken) > 0 {
		return false
	}
	delete(c.keepers, k.cluster)
	return true
}

// watchAPI tells the agents when this controller can no longer help them.
func (c *controller) watchAPI(ctx context.Context) {
	for ticker := time.NewTicker(apiProbe); ctx.Err() == nil; <-ticker.C {
		err := c.client.CoreV1().RESTClient().Get().AbsPath("/version").Timeout(apiProbe).Do(ctx).Error()
		if blind := err != nil; c.blind.Swap(blind) != blind {
			slog.Warn("contact with the API server changed", "lost", blind, "error", err)
			c.wakeAll()
		}
	}
}
