package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

// Classes returns every StorageClass.
func (c *Client) Classes() []*storagev1.StorageClass {
	return sorted[storagev1.StorageClass](c.scopes[""].informers[classes.resource].GetStore().List())
}

// Class returns a StorageClass, or nil.
func (c *Client) Class(name string) *storagev1.StorageClass { return classes.Cached(c, "", name) }

// EnsureClass creates the class if it is pgkeel's to create. It never changes: its name follows its content.
func (c *Client) EnsureClass(ctx context.Context, class objects.Class) error {
	if class.Rendered == nil || c.Class(class.Name) != nil {
		return nil
	}
	_, err := c.typed.StorageV1().StorageClasses().Create(ctx, class.Rendered, metav1.CreateOptions{FieldManager: fieldManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("StorageClass %s: %w", class.Name, err)
	}
	return nil
}

// Volumes returns those that Retain has labelled for the cluster.
func (c *Client) Volumes(id names.Cluster) []*corev1.PersistentVolume {
	return volumes.labelled(c, "", id)
}

// CachedClaims returns the cluster's claims.
func (c *Client) CachedClaims(id names.Cluster) []*corev1.PersistentVolumeClaim {
	return ownClaims(id, Claims.labelled(c, id.Namespace, id))
}

// FreshClaims returns the cluster's claims from the API server.
func (c *Client) FreshClaims(ctx context.Context, id names.Cluster) ([]*corev1.PersistentVolumeClaim, error) {
	list, err := c.typed.CoreV1().PersistentVolumeClaims(id.Namespace).List(ctx, ofCluster(id))
	if err != nil {
		return nil, err
	}
	claims := make([]*corev1.PersistentVolumeClaim, len(list.Items))
	for i := range list.Items {
		claims[i] = &list.Items[i]
	}
	return ownClaims(id, claims), nil
}

// ownClaims leaves out look-alikes, such as a clone that was made with a claim's metadata.
func ownClaims(id names.Cluster, claims []*corev1.PersistentVolumeClaim) []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		_, _, named := id.ParseClaim(claim.Name)
		return !named || !objects.Owned(id, claim)
	})
}

// Retain makes a bound claim's volume outlive it, and labels the volume so that it can be found again.
// That matters most for a claim that is already being deleted.
func (c *Client) Retain(ctx context.Context, id names.Cluster, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName == "" {
		return nil
	}
	edition := claim.Annotations[names.AnnotationStorage]
	volume := volumes.Cached(c, "", claim.Spec.VolumeName)
	if volume != nil && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain &&
		clusterOf(volumes.resource, volume) == id && volume.Annotations[names.AnnotationClaim] == claim.Name &&
		volume.Annotations[names.AnnotationStorage] == edition && volume.Labels[names.LabelSuperseded] == "" {
		return nil
	}
	volume, err := volumes.Fresh(ctx, c, "", claim.Spec.VolumeName)
	if err != nil || volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return err
	}
	return c.patchVolume(ctx, volume, map[string]any{
		"labels":      map[string]any{names.LabelNamespace: id.Namespace, names.LabelCluster: id.Name, names.LabelSuperseded: nil},
		"annotations": map[string]any{names.AnnotationClaim: claim.Name, names.AnnotationStorage: edition},
	}, map[string]any{"persistentVolumeReclaimPolicy": corev1.PersistentVolumeReclaimRetain})
}

// Keep marks a volume as one that is never to be freed.
func (c *Client) Keep(ctx context.Context, volume *corev1.PersistentVolume, reason string) error {
	return c.patchVolume(ctx, volume, map[string]any{"annotations": map[string]any{names.AnnotationKeep: reason}}, map[string]any{})
}

// Supersede marks a retained volume as one that is never to be rebound. With free, its provisioner then deletes it.
func (c *Client) Supersede(ctx context.Context, volume *corev1.PersistentVolume, free bool) error {
	if volume.Labels[names.LabelSuperseded] == "true" && (!free || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete) {
		return nil
	}
	return c.patchVolume(ctx, volume, map[string]any{"labels": map[string]any{names.LabelSuperseded: "true"}}, reclaim(free))
}

// Disown makes a volume no cluster's. With free, its provisioner deletes it once its claim is gone.
func (c *Client) Disown(ctx context.Context, volume *corev1.PersistentVolume, free bool) error {
	labels := map[string]any{names.LabelNamespace: nil, names.LabelCluster: nil, names.LabelSuperseded: nil}
	return c.patchVolume(ctx, volume, map[string]any{"labels": labels}, reclaim(free))
}

func reclaim(free bool) map[string]any {
	if !free {
		return map[string]any{}
	}
	return map[string]any{"persistentVolumeReclaimPolicy": corev1.PersistentVolumeReclaimDelete}
}

// Rebind reserves a retained volume for the claim, which it then creates.
func (c *Client) Rebind(ctx context.Context, volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) error {
	// The reference keeps its name, so that no other claim can take the volume in between.
	ref := map[string]any{"namespace": claim.Namespace, "name": claim.Name, "uid": nil, "resourceVersion": nil}
	if err := c.patchVolume(ctx, volume, map[string]any{}, map[string]any{"claimRef": ref}); err != nil {
		return err
	}
	_, err := c.typed.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{FieldManager: fieldManager})
	return err
}

func (c *Client) patchVolume(ctx context.Context, volume *corev1.PersistentVolume, metadata, spec map[string]any) error {
	metadata["resourceVersion"] = volume.ResourceVersion
	if err := volumes.patch(ctx, c, volume, map[string]any{"metadata": metadata, "spec": spec}, nil); err != nil {
		return fmt.Errorf("PersistentVolume %s: %w", volume.Name, err)
	}
	return nil
}

// Grow raises a claim's request to the size. Kubernetes allows that only once the claim is bound.
func (c *Client) Grow(ctx context.Context, claim *corev1.PersistentVolumeClaim, size resource.Quantity) error {
	if claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil || claim.Spec.Resources.Requests.Storage().Cmp(size) >= 0 {
		return nil
	}
	err := Claims.patch(ctx, c, claim, map[string]any{
		"metadata": map[string]any{"resourceVersion": claim.ResourceVersion},
		"spec":     map[string]any{"resources": map[string]any{"requests": map[string]any{"storage": size}}},
	}, nil)
	if err != nil {
		return fmt.Errorf("growing %s: %w", claim.Name, err)
	}
	return nil
}
