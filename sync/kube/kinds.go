// Package kube owns sync's access to Kubernetes: caches of what pgkeel made, and writes that happen only when an
// object differs, and never to one that someone else made.
package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Kind is a kind of object, read as T.
type Kind[T any] struct {
	name     string
	resource schema.GroupVersionResource
}

// The kinds that sync handles. A PostgresCluster stays unstructured, so that one that does not decode is one
// refusal and not a failed watch.
var (
	Clusters     = Kind[unstructured.Unstructured]{api.KindCluster, schema.GroupVersion{Group: api.Group, Version: api.Version}.WithResource(api.ResourceCluster)}
	ConfigMaps   = Kind[corev1.ConfigMap]{"ConfigMap", corev1.SchemeGroupVersion.WithResource("configmaps")}
	Secrets      = Kind[corev1.Secret]{"Secret", corev1.SchemeGroupVersion.WithResource("secrets")}
	Services     = Kind[corev1.Service]{"Service", corev1.SchemeGroupVersion.WithResource("services")}
	Claims       = Kind[corev1.PersistentVolumeClaim]{"PersistentVolumeClaim", corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")}
	StatefulSets = Kind[appsv1.StatefulSet]{"StatefulSet", appsv1.SchemeGroupVersion.WithResource("statefulsets")}
	Budgets      = Kind[policyv1.PodDisruptionBudget]{"PodDisruptionBudget", policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")}

	Deployments     = Kind[appsv1.Deployment]{"Deployment", appsv1.SchemeGroupVersion.WithResource("deployments")}
	NetworkPolicies = Kind[networkingv1.NetworkPolicy]{"NetworkPolicy", networkingv1.SchemeGroupVersion.WithResource("networkpolicies")}

	volumes = Kind[corev1.PersistentVolume]{"PersistentVolume", corev1.SchemeGroupVersion.WithResource("persistentvolumes")}
	classes = Kind[storagev1.StorageClass]{"StorageClass", storagev1.SchemeGroupVersion.WithResource("storageclasses")}
)
