// Package objects owns the Kubernetes objects of a cluster. Each is a pure function of the spec and of facts
// that the caller has looked up.
package objects

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Cluster is what the objects are rendered from.
type Cluster struct {
	names.Cluster
	// Spec has its defaults filled in.
	Spec api.Spec
	// Agent is the image that brings the agent.
	Agent Image
	// Disks say what new claims ask for.
	Disks Disks
}

// Image is a container image and when to pull it.
type Image struct {
	Name       string            `json:"name"`
	PullPolicy corev1.PullPolicy `json:"pullPolicy,omitempty"`
}

// meta has no owner references: deleting one object must never take another with it.
func meta(id names.Cluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: id.Namespace,
		Name:      name,
		Labels: map[string]string{
			names.LabelCluster:             id.Name,
			"app.kubernetes.io/name":       "postgresql",
			"app.kubernetes.io/instance":   id.Name,
			"app.kubernetes.io/managed-by": "pgkeel",
		},
		Annotations: map[string]string{names.AnnotationOwner: id.String()},
	}
}

// over gives the user's labels or annotations with pgkeel's own over them.
func over(theirs, own map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, theirs)
	maps.Copy(all, own)
	return all
}

// Owned says whether pgkeel made the object for this cluster.
func Owned(id names.Cluster, object metav1.Object) bool {
	return object.GetAnnotations()[names.AnnotationOwner] == id.String()
}

func (c Cluster) selector() map[string]string {
	return map[string]string{names.LabelCluster: c.Name}
}

// Services are the four ways to reach the instances.
func (c Cluster) Services() []*corev1.Service {
	headless := c.service(c.Headless(), c.selector())
	headless.Spec.ClusterIP = corev1.ClusterIPNone
	headless.Spec.PublishNotReadyAddresses = true
	return []*corev1.Service{
		c.serviceTo(api.ReachPrimary, c.ReadWrite()), c.serviceTo(api.ReachStandbys, c.ReadOnly()), c.serviceTo(api.ReachAll, c.Read()), headless,
	}
}

// Optional are the objects that only some specs ask for. The controller's pods run in that namespace.
func (c Cluster) Optional(controllerNamespace string) []metav1.Object {
	return slices.Concat(c.networkPolicies(controllerNamespace), c.pooler(), c.furtherServices())
}

func (c Cluster) serviceTo(reach api.Reach, name string) *corev1.Service {
	service := c.service(name, c.selector())
	switch reach {
	case api.ReachPrimary:
		// heal selects the primary by name, and must not wait for a readiness probe to follow.
		service.Spec.Selector, service.Spec.PublishNotReadyAddresses = nil, true
	case api.ReachStandbys:
		service.Spec.Selector[names.LabelRole] = names.RoleStandby
	case api.ReachAll:
		service.Spec.Selector[names.LabelServing] = "true"
	case api.ReachPooler:
		service.Spec.Selector = c.poolerSelector()
	}
	return service
}

func (c Cluster) service(name string, selector map[string]string) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: meta(c.Cluster, name),
		Spec: corev1.ServiceSpec{
			Type:     corev1.ServiceTypeClusterIP,
			Selector: selector,
			Ports: []corev1.ServicePort{{
				Name:       "postgres",
				Protocol:   corev1.ProtocolTCP,
				Port:       names.PostgresPort,
				TargetPort: intstr.FromInt32(names.PostgresPort),
			}},
		},
	}
}

// Budget lets as many instances be evicted as the commit quorum can spare, and a broken one at any time.
func (c Cluster) Budget() *policyv1.PodDisruptionBudget {
	spare := int32(1)
	if *c.Spec.Instances >= 5 {
		spare = 2
	}
	return c.budget(c.Name, c.selector(), spare)
}

func (c Cluster) budget(name string, pods map[string]string, spare int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"},
		ObjectMeta: meta(c.Cluster, name),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   &metav1.LabelSelector{MatchLabels: pods},
			MaxUnavailable:             new(intstr.FromInt32(spare)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

// ConfigMap holds sync's documents.
func (c Cluster) ConfigMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: meta(c.Cluster, name),
		Data:       data,
	}
}

// Mirror is the PostgresCluster that shows a spec from Git in Kubernetes.
func (c Cluster) Mirror(labels, annotations map[string]string) *api.PostgresCluster {
	own := meta(c.Cluster, c.Name)
	maps.Copy(own.Labels, labels)
	maps.Copy(own.Annotations, annotations)
	return &api.PostgresCluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion, Kind: api.KindCluster},
		ObjectMeta: own,
		Spec:       c.Spec,
	}
}

// Manifest is an object as it is applied or printed: without the empty status that its Go type carries.
func Manifest(object metav1.Object) (map[string]any, error) {
	manifest, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(manifest, "status")
	spec, _ := manifest["spec"].(map[string]any)
	claims, _ := spec["volumeClaimTemplates"].([]any)
	for _, claim := range claims {
		delete(claim.(map[string]any), "status")
	}
	return manifest, err
}
