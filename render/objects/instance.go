package objects

import (
	"fmt"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Instance is a pod with its claims, as the StatefulSet's controller would make them.
func Instance(set *appsv1.StatefulSet, ordinal int) (*corev1.Pod, []*corev1.PersistentVolumeClaim) {
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = set.Namespace, fmt.Sprint(set.Name, "-", ordinal)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	pod.OwnerReferences[0].BlockOwnerDeletion = nil // some clusters want a right to the owner's finalizers for that
	maps.Copy(pod.Labels, map[string]string{
		appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal), appsv1.StatefulSetRevisionLabel: set.Status.UpdateRevision,
	})
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName

	var claims []*corev1.PersistentVolumeClaim
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim := template.DeepCopy()
		claim.Namespace, claim.Name = set.Namespace, template.Name+"-"+pod.Name
		claims = append(claims, claim)
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: source})
	}
	return pod, claims
}
