package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/pgkeel/pgkeel/policy/names"
)

// byCluster indexes every cache by Cluster.String.
const byCluster = "cluster"

// ErrLoading says that the caches of a namespace are not filled yet.
var ErrLoading = errors.New("still reading the namespace")

// Client reads through caches and writes to the API server.
type Client struct {
	typed   kubernetes.Interface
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
	typed, err := kubernetes.NewForConfig(config)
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
	labelled := informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = names.LabelCluster })
	c.scopes[""] = &scope{informers: map[schema.GroupVersionResource]cache.SharedIndexInformer{
		volumes.resource: informers.NewSharedInformerFactoryWithOptions(typed, 0, labelled).Core().V1().PersistentVolumes().Informer(),
		classes.resource: informers.NewSharedInformerFactory(typed, 0).Storage().V1().StorageClasses().Informer(),
	}}
	for _, namespace := range namespaces {
		factory := informers.NewSharedInformerFactoryWithOptions(typed, 0, labelled, informers.WithNamespace(namespace))
		c.scopes[namespace] = &scope{informers: map[schema.GroupVersionResource]cache.SharedIndexInformer{
			Clusters.resource:     dynamicinformer.NewFilteredDynamicInformer(untyped, Clusters.resource, namespace, 0, cache.Indexers{}, nil).Informer(),
			ConfigMaps.resource:   factory.Core().V1().ConfigMaps().Informer(),
			Secrets.resource:      factory.Core().V1().Secrets().Informer(),
			Services.resource:     factory.Core().V1().Services().Informer(),
			Claims.resource:       factory.Core().V1().PersistentVolumeClaims().Informer(),
			StatefulSets.resource: factory.Apps().V1().StatefulSets().Informer(),
			Budgets.resource:      factory.Policy().V1().PodDisruptionBudgets().Informer(),

			Deployments.resource:     factory.Apps().V1().Deployments().Informer(),
			NetworkPolicies.resource: factory.Networking().V1().NetworkPolicies().Informer(),
			otherSecrets.resource:    metadatainformer.NewFilteredMetadataInformer(partial, Secrets.resource, namespace, 0, cache.Indexers{}, unlabelled).Informer(),
		}}
	}
	return c, nil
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
		if id := clusterOf(resource, object); id.Name != "" && id.Namespace != "" {
			changed(id)
		}
		if resource == Secrets.resource || resource == otherSecrets.resource {
			secret, _ := cache.DeletionHandlingObjectToName(object) // it has a name
			for _, id := range c.named.by(secret) {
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
			return []string{clusterOf(resource, object).String()}, nil
		}}),
		informer.SetTransform(func(object any) (any, error) {
			if secret, ok := object.(*metav1.PartialObjectMetadata); ok {
				return bare(secret), nil
			}
			if meta, ok := object.(metav1.Object); ok {
				meta.SetManagedFields(nil) // half of an object's memory
			}
			return object, nil
		}),
		informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
			s.forbidden.Store(apierrors.IsForbidden(err))
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}),
	)
}

func clusterOf(resource schema.GroupVersionResource, object any) names.Cluster {
	if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = last.Obj
	}
	switch meta, ok := object.(metav1.Object); {
	case !ok:
		return names.Cluster{}
	case resource == Clusters.resource:
		return names.Cluster{Namespace: meta.GetNamespace(), Name: meta.GetName()}
	case resource == volumes.resource:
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
