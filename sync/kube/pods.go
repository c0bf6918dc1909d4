package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

// podKind has no cache: sync looks at a pod too rarely.
var podKind = Kind[corev1.Pod]{"Pod", corev1.SchemeGroupVersion.WithResource("pods")}

// CreatePod creates a pod, unless the name is taken.
func (c *Client) CreatePod(ctx context.Context, pod *corev1.Pod) error {
	_, err := c.typed.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{FieldManager: fieldManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating pod %s: %w", pod.Name, err)
	}
	return nil
}

// Revive takes an instance a step towards running: it deletes its pod if that has ended, and creates what is missing.
func (c *Client) Revive(ctx context.Context, pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) error {
	switch live, err := podKind.Fresh(ctx, c, pod.Namespace, pod.Name); {
	case err != nil:
		return err
	case live == nil:
	case live.Status.Phase == corev1.PodFailed || live.Status.Phase == corev1.PodSucceeded:
		return podKind.Delete(ctx, c, live)
	case live.Spec.NodeName != "":
		return nil
	}
	for _, claim := range claims {
		switch live, err := Claims.Fresh(ctx, c, claim.Namespace, claim.Name); {
		case err != nil || live != nil && live.DeletionTimestamp != nil:
			return err
		case live == nil:
			_, err := c.typed.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{FieldManager: fieldManager})
			if err != nil {
				return fmt.Errorf("creating claim %s: %w", claim.Name, err)
			}
		}
	}
	return c.CreatePod(ctx, pod)
}

// Scratch returns the pod that verifies the cluster's backups, nil if there is none, or a Clash.
func (c *Client) Scratch(ctx context.Context, id names.Cluster) (*corev1.Pod, error) {
	pod, err := podKind.Fresh(ctx, c, id.Namespace, objects.ScratchPod(id))
	if pod != nil && !objects.Owned(id, pod) {
		return nil, Clash{podKind.name, pod.Name}
	}
	return pod, err
}

// ExpendScratch has the scratch pod's volume deleted with its claim, even if its class retains volumes.
func (c *Client) ExpendScratch(ctx context.Context, id names.Cluster) error {
	claim, err := Claims.Fresh(ctx, c, id.Namespace, objects.ScratchClaim(id))
	if err != nil || claim == nil || claim.Spec.VolumeName == "" || !objects.Owned(id, claim) {
		return err
	}
	volume, err := volumes.Fresh(ctx, c, "", claim.Spec.VolumeName)
	if err != nil || volume == nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete ||
		volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return err
	}
	return c.patchVolume(ctx, volume, map[string]any{}, reclaim(true))
}

// RemoveScratch deletes the scratch pod, whose claim and volume follow. It does not wait for a node that may be dead.
func (c *Client) RemoveScratch(ctx context.Context, id names.Cluster) error {
	pod, err := podKind.Fresh(ctx, c, id.Namespace, objects.ScratchPod(id))
	if err != nil || pod == nil || !objects.Owned(id, pod) {
		return err
	}
	if err := c.ExpendScratch(ctx, id); err != nil {
		return err
	}
	err = c.typed.CoreV1().Pods(id.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
	}
	return nil
}
