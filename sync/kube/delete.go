package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Delete deletes the object, unless it is nil. If it has changed since it was read, Delete fails with a conflict.
func (k Kind[T]) Delete(ctx context.Context, c *Client, live *T) error {
	return k.delete(ctx, c, live, metav1.DeletePropagationBackground)
}

// Orphan is Delete, but leaves all that the object owns as it is.
func (k Kind[T]) Orphan(ctx context.Context, c *Client, live *T) error {
	return k.delete(ctx, c, live, metav1.DeletePropagationOrphan)
}

func (k Kind[T]) delete(ctx context.Context, c *Client, live *T, policy metav1.DeletionPropagation) error {
	object := any(live).(metav1.Object)
	if live == nil || object.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.dynamic.Resource(k.resource).Namespace(object.GetNamespace()).Delete(ctx, object.GetName(), metav1.DeleteOptions{
		PropagationPolicy: &policy,
		Preconditions:     &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())},
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting %s %s: %w", k.name, object.GetName(), err)
	}
	return nil
}

// KillPods ends the cluster's pods without time for a hand-over, and names those that were left.
func (c *Client) KillPods(ctx context.Context, id names.Cluster) ([]string, error) {
	pods, err := c.Pods(ctx, id)
	for _, pod := range pods {
		err := c.typed.CoreV1().Pods(id.Namespace).Delete(ctx, pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return pods, err
}
