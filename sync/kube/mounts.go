package kube

import (
	"context"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// nudges are the waits before each time that the pods are touched. A kubelet that hears of the pod's change before
// the Secret's mounts the old data again, so once is not enough.
var nudges = []time.Duration{100 * time.Millisecond, 3 * time.Second}

// nudge is one of the nudges for a cluster's pods.
type nudge struct {
	cluster names.Cluster
	round   int
}

// RefreshMounts has the kubelets bring new data in a Secret or ConfigMap to the cluster's pods now, and not within
// a minute or two. They do so whenever a pod changes.
func (c *Client) RefreshMounts(id names.Cluster, before, after any) {
	if old := dataOf(before); old != nil && !reflect.DeepEqual(old, dataOf(after)) {
		c.nudges.AddAfter(nudge{cluster: id}, nudges[0])
	}
}

func dataOf(object any) any {
	if secret, _ := object.(*corev1.Secret); secret != nil {
		return secret.Data
	} else if settings, _ := object.(*corev1.ConfigMap); settings != nil {
		return settings.Data
	}
	return nil
}

func (c *Client) nudgePods(ctx context.Context) {
	for {
		next, shutDown := c.nudges.Get()
		if shutDown {
			return
		}
		// A nudge that fails is not repeated beyond its rounds: the kubelet gets there by itself.
		_ = c.touch(ctx, next.cluster)
		c.nudges.Done(next)
		if next.round++; next.round < len(nudges) {
			c.nudges.AddAfter(next, nudges[next.round])
		}
	}
}

func (c *Client) touch(ctx context.Context, id names.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	pods := c.typed.CoreV1().Pods(id.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/managed-by=pgkeel,app.kubernetes.io/instance=" + id.Name, ResourceVersion: "0",
	})
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, pki.AnnotationRefreshed, time.Now().UTC().Format(time.RFC3339))
	for _, pod := range list.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		_, err := pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
