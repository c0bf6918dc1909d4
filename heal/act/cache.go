package act

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/pgkeel/pgkeel/kubeapi"
	"github.com/pgkeel/pgkeel/policy/names"
)

const byCluster = "cluster"

// objectCache follows the nodes, and pgkeel's objects in each namespace.
type objectCache struct {
	nodes      cache.SharedIndexInformer
	namespaces map[string]namespaceCache
}

type namespaceCache struct {
	claims, configMaps, pods, services, statefulSets cache.SharedIndexInformer
}

func (n namespaceCache) all() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{n.claims, n.configMaps, n.pods, n.services, n.statefulSets}
}

// synced says that a missing object is missing, and not just not listed yet.
func (n namespaceCache) synced() bool {
	return !slices.ContainsFunc(n.all(), func(i cache.SharedIndexInformer) bool { return !i.HasSynced() })
}

func newObjectCache(client kubeapi.Interface, namespaces []string) *objectCache {
	informer := func(api cache.Getter, resource, namespace, selector string, example runtime.Object) cache.SharedIndexInformer {
		watch := cache.NewFilteredListWatchFromClient(api, resource, namespace, func(o *metav1.ListOptions) { o.LabelSelector = selector })
		return cache.NewSharedIndexInformer(watch, example, 0, cache.Indexers{byCluster: func(object any) ([]string, error) {
			return []string{object.(metav1.Object).GetLabels()[names.LabelCluster]}, nil
		}})
	}
	core, apps := client.CoreV1().RESTClient(), client.AppsV1().RESTClient()
	c := &objectCache{nodes: informer(core, "nodes", "", "", &corev1.Node{}), namespaces: map[string]namespaceCache{}}
	for _, namespace := range namespaces {
		c.namespaces[namespace] = namespaceCache{
			claims:       informer(core, "persistentvolumeclaims", namespace, names.LabelCluster, &corev1.PersistentVolumeClaim{}),
			configMaps:   informer(core, "configmaps", namespace, names.LabelCluster, &corev1.ConfigMap{}),
			pods:         informer(core, "pods", namespace, names.LabelCluster, &corev1.Pod{}),
			services:     informer(core, "services", namespace, names.LabelCluster, &corev1.Service{}),
			statefulSets: informer(apps, "statefulsets", namespace, names.LabelCluster, &appsv1.StatefulSet{}),
		}
	}
	return c
}

// start begins to follow. It waits for nothing, so that a namespace which cannot be listed holds up no other.
func (c *objectCache) start(ctx context.Context, changed func(names.Cluster), nodeChanged func()) (err error) {
	run := func(informer cache.SharedIndexInformer, handler cache.ResourceEventHandlerFuncs) {
		_, added := informer.AddEventHandler(handler)
		err = errors.Join(err, added, informer.SetTransform(slim))
		go informer.RunWithContext(ctx)
	}
	run(c.nodes, cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if stateOf(before.(*corev1.Node)) != stateOf(after.(*corev1.Node)) {
			nodeChanged()
		}
	}})
	touched := func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if o, ok := object.(metav1.Object); ok {
			changed(names.Cluster{Namespace: o.GetNamespace(), Name: o.GetLabels()[names.LabelCluster]})
		}
	}
	for _, namespace := range c.namespaces {
		for _, informer := range namespace.all() {
			run(informer, cache.ResourceEventHandlerFuncs{AddFunc: touched, DeleteFunc: touched, UpdateFunc: func(_, after any) { touched(after) }})
		}
	}
	return err
}

// slim drops the bulk of what the controller never reads or writes back.
func slim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Node:
		o.Status = corev1.NodeStatus{Conditions: o.Status.Conditions}
	case *corev1.Pod:
		o.Spec = slimPod(o.Spec)
	case *appsv1.StatefulSet:
		o.Spec.Template = corev1.PodTemplateSpec{Spec: slimPod(o.Spec.Template.Spec)}
	}
	if o, ok := object.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	return object, nil
}

func slimPod(pod corev1.PodSpec) corev1.PodSpec {
	slim := corev1.PodSpec{NodeName: pod.NodeName, ImagePullSecrets: pod.ImagePullSecrets, EphemeralContainers: pod.EphemeralContainers}
	for _, container := range pod.Containers {
		if container.Name == names.Container {
			slim.Containers = []corev1.Container{{Name: container.Name, Image: container.Image, SecurityContext: container.SecurityContext}}
		}
	}
	return slim
}

// lookup gives the cached object, or nil.
func lookup[T any](informer cache.SharedIndexInformer, namespace, name string) *T {
	object, _, _ := informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // this store never fails
	found, _ := object.(*T)
	return found
}

// answers holds objects as the API server gave them to this controller, until its watches have caught up.
// That saves a failover the wait for its own writes.
type answers map[string]answer

type answer struct {
	object metav1.Object
	at     time.Time
}

// answerLife bounds how long an answer hides that the object was deleted or rolled back.
const answerLife = 2 * time.Second

func (a answers) keep(object metav1.Object) {
	a[object.GetName()] = answer{object: object, at: time.Now()}
}

// freshest is the newer of a cached object, which may be nil, and the answer of that name.
func freshest[T any, P interface {
	*T
	metav1.Object
}](a answers, name string, cached P) P {
	answered, ok := a[name].object.(P)
	if !ok || time.Since(a[name].at) > answerLife {
		delete(a, name)
		return cached
	}
	if cached != nil {
		if order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), answered.GetResourceVersion()); err != nil || order >= 0 {
			delete(a, name)
			return cached
		}
	}
	return answered
}
