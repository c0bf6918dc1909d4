package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

// Clash says that a name which a cluster needs is taken by an object that pgkeel did not make for it.
type Clash struct{ Kind, Name string }

func (c Clash) Error() string {
	return fmt.Sprintf("%s %s exists and pgkeel did not make it for this cluster", c.Kind, c.Name)
}

// Cached returns the object from the cache, or nil.
func (k Kind[T]) Cached(c *Client, namespace, name string) *T {
	object, found, _ := c.scopes[namespace].informers[k.resource].GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	if !found {
		return nil
	}
	return unpack[T](object)
}

// Fresh returns the object from the API server, or nil.
func (k Kind[T]) Fresh(ctx context.Context, c *Client, namespace, name string) (*T, error) {
	object, err := c.dynamic.Resource(k.resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if same, ok := any(object).(*T); ok {
		return same, nil
	}
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
}

// Own returns the cluster's object of that name, nil if there is none, or a Clash. Only the API server can say
// that there is none: the cache lags, and holds only what carries pgkeel's label.
func (k Kind[T]) Own(ctx context.Context, c *Client, id names.Cluster, name string) (*T, error) {
	object := k.Cached(c, id.Namespace, name)
	if object == nil {
		var err error
		if object, err = k.Fresh(ctx, c, id.Namespace, name); object == nil || err != nil {
			return nil, err
		}
	}
	if !objects.Owned(id, any(object).(metav1.Object)) {
		return nil, Clash{k.name, name}
	}
	return object, nil
}

// Owned returns the cached objects that pgkeel made for the cluster, by name.
func (k Kind[T]) Owned(c *Client, id names.Cluster) []*T {
	return slices.DeleteFunc(k.labelled(c, id.Namespace, id), func(object *T) bool { return !objects.Owned(id, any(object).(metav1.Object)) })
}

// labelled returns the cached objects that carry the cluster's labels, by name.
func (k Kind[T]) labelled(c *Client, scope string, id names.Cluster) []*T {
	found, _ := c.scopes[scope].informers[k.resource].GetIndexer().ByIndex(byCluster, id.String()) // the index exists
	return sorted[T](found)
}

func sorted[T any](found []any) []*T {
	slices.SortFunc(found, func(a, b any) int { return strings.Compare(a.(*packed).name, b.(*packed).name) })
	typed := make([]*T, len(found))
	for i, object := range found {
		typed[i] = unpack[T](object)
	}
	return typed
}

// Pods names the cluster's pods. They are needed too rarely to be cached.
func (c *Client) Pods(ctx context.Context, id names.Cluster) ([]string, error) {
	list, err := c.typed.CoreV1().Pods(id.Namespace).List(ctx, ofCluster(id))
	if err != nil {
		return nil, err
	}
	var pods []string
	for _, pod := range list.Items {
		if pod.Labels[names.LabelPod] == id.Pod(names.Ordinal(pod.Name)) {
			pods = append(pods, pod.Name)
		}
	}
	return pods, nil
}

// HealRenewed is when heal last renewed its Lease, by its own clock.
func (c *Client) HealRenewed(ctx context.Context, namespace string) (time.Time, error) {
	lease, err := c.typed.CoordinationV1().Leases(namespace).Get(ctx, names.HealLease, metav1.GetOptions{})
	if err != nil || lease.Spec.RenewTime == nil {
		return time.Time{}, err
	}
	return lease.Spec.RenewTime.Time, nil
}

func ofCluster(id names.Cluster) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: names.LabelCluster + "=" + id.Name}
}
