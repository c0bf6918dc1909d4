package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/pgkeel/pgkeel/kubeapi"
	"github.com/pgkeel/pgkeel/policy/names"
)

// byCluster indexes every cache by Cluster.String.
const byCluster = "cluster"

// ErrLoading says that the caches of a namespace are not filled yet.
var ErrLoading = errors.New("still reading the namespace")

// Client reads through caches and writes to the API server.
type Client struct {
	typed   kubeapi.Interface
	dynamic dynamic.Interface
	// scopes are by namespace. That of "" holds the kinds that have none.
	scopes map[string]*scope
	named  named
	nudges workqueue.TypedDelayingInterface[nudge]
}

// scope is the caches of one namespace. Each fills by itself, so that a deleted namespace holds up no other.
type scope struct {
	informers map[schema.GroupVersionResource]cache.SharedIndexInformer
	forbidden atomic.Bool
}

// New returns a client for the namespaces. Its caches stay empty until Watch runs.
func New(config *rest.Config, namespaces []string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 500, 1000
	config.ContentType = runtime.ContentTypeProtobuf
	typed, err := kubeapi.New(config)
	if err != nil {
		return nil, err
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	partial, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		typed: typed, dynamic: untyped, scopes: map[string]*scope{}, nudges: workqueue.NewTypedDelayingQueue[nudge](),
		named: named{secrets: map[cache.ObjectName]*namedSecret{}, byCluster: map[names.Cluster][]string{}},
	}
	unlabelled := func(options *metav1.ListOptions) { options.LabelSelector = "!" + names.LabelCluster }
	core, apps := typed.CoreV1().RESTClient(), typed.AppsV1().RESTClient()
	c.scopes[""] = &scope{informers: map[schema.GroupVersionResource]cache.SharedIndexInformer{
		volumes.resource: volumes.informer(core, "", names.LabelCluster),
		classes.resource: classes.informer(typed.StorageV1().RESTClient(), "", ""),
	}}
	for _, namespace := range namespaces {
		c.scopes[namespace] = &scope{informers: map[schema.GroupVersionResource]cache.SharedIndexInformer{
			Clusters.resource:     dynamicinformer.NewFilteredDynamicInformer(untyped, Clusters.resource, namespace, 0, cache.Indexers{}, nil).Informer(),
			ConfigMaps.resource:   ConfigMaps.informer(core, namespace, names.LabelCluster),
			Secrets.resource:      Secrets.informer(core, namespace, names.LabelCluster),
			Services.resource:     Services.informer(core, namespace, names.LabelCluster),
			Claims.resource:       Claims.informer(core, namespace, names.LabelCluster),
			StatefulSets.resource: StatefulSets.informer(apps, namespace, names.LabelCluster),
			Budgets.resource:      Budgets.informer(typed.PolicyV1().RESTClient(), namespace, names.LabelCluster),

			Deployments.resource:     Deployments.informer(apps, namespace, names.LabelCluster),
			NetworkPolicies.resource: NetworkPolicies.informer(typed.NetworkingV1().RESTClient(), namespace, names.LabelCluster),
			otherSecrets.resource:    metadatainformer.NewFilteredMetadataInformer(partial, Secrets.resource, namespace, 0, cache.Indexers{}, unlabelled).Informer(),
		}}
	}
	return c, nil
}

func (k Kind[T]) informer(api cache.Getter, namespace, selector string) cache.SharedIndexInformer {
	watch := cache.NewFilteredListWatchFromClient(api, k.resource.Resource, namespace, func(o *metav1.ListOptions) { o.LabelSelector = selector })
	return cache.NewSharedIndexInformer(watch, any(new(T)).(runtime.Object), 0, cache.Indexers{})
}

// Watch fills the caches and calls changed with the cluster of each object that changes, until ctx ends.
func (c *Client) Watch(ctx context.Context, changed func(names.Cluster)) error {
	var running sync.WaitGroup
	context.AfterFunc(ctx, c.nudges.ShutDown)
	running.Go(func() { c.nudgePods(ctx) })
	for _, s := range c.scopes {
		for resource, informer := range s.informers {
			if err := c.connect(s, resource, informer, changed); err != nil {
				return err
			}
			running.Go(func() { informer.RunWithContext(ctx) })
		}
	}
	running.Wait()
	return nil
}

func (c *Client) connect(s *scope, resource schema.GroupVersionResource, informer cache.SharedIndexInformer, changed func(names.Cluster)) error {
	notify := func(object any) {
		if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = last.Obj
		}
		cached, ok := object.(*packed)
		if !ok {
			return
		}
		if id := cached.cluster; id.Name != "" && id.Namespace != "" {
			changed(id)
		}
		if resource == Secrets.resource || resource == otherSecrets.resource {
			for _, id := range c.named.by(cache.NewObjectName(cached.namespace, cached.name)) {
				changed(id)
			}
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    notify,
		UpdateFunc: func(old, object any) { notify(old); notify(object) },
		DeleteFunc: notify,
	})
	return errors.Join(err,
		informer.AddIndexers(cache.Indexers{byCluster: func(object any) ([]string, error) {
			return []string{object.(*packed).cluster.String()}, nil
		}}),
		informer.SetTransform(func(object any) (any, error) { return pack(resource, object) }),
		informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
			s.forbidden.Store(apierrors.IsForbidden(err))
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}),
	)
}

func clusterOf(resource schema.GroupVersionResource, meta metav1.Object) names.Cluster {
	switch resource {
	case Clusters.resource:
		return names.Cluster{Namespace: meta.GetNamespace(), Name: meta.GetName()}
	case volumes.resource:
		return names.Cluster{Namespace: meta.GetLabels()[names.LabelNamespace], Name: meta.GetLabels()[names.LabelCluster]}
	default:
		return names.Cluster{Namespace: meta.GetNamespace(), Name: meta.GetLabels()[names.LabelCluster]}
	}
}

// Ready returns nil once the caches that a namespace needs are filled, and else ErrLoading or the reason why
// they will not be.
func (c *Client) Ready(namespace string) error {
	for _, name := range []string{"", namespace} {
		s := c.scopes[name]
		for _, informer := range s.informers {
			if informer.HasSynced() {
				continue
			}
			if s.forbidden.Load() {
				return fmt.Errorf("pgkeel has no access to namespace %s; if it was deleted, helm upgrade brings it back", namespace)
			}
			return ErrLoading
		}
	}
	return nil
}
