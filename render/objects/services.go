package objects

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

func (c Cluster) furtherServices() []metav1.Object {
	var services []metav1.Object
	for _, name := range slices.Sorted(maps.Keys(c.Spec.Services)) {
		services = append(services, c.furtherService(name, c.Spec.Services[name]))
	}
	return services
}

func (c Cluster) furtherService(name string, declared api.Service) *corev1.Service {
	reach := cmp.Or(declared.To, api.ReachPrimary)
	service := c.serviceTo(reach, name)
	service.Labels, service.Annotations = over(declared.Labels, service.Labels), over(declared.Annotations, service.Annotations)
	service.Spec.Type = cmp.Or(declared.Type, corev1.ServiceTypeClusterIP)
	for _, cidr := range slices.Sorted(maps.Keys(declared.SourceRanges)) {
		if declared.SourceRanges[cidr] {
			service.Spec.LoadBalancerSourceRanges = append(service.Spec.LoadBalancerSourceRanges, cidr)
		}
	}
	switch {
	case declared.Type == corev1.ServiceTypeExternalName:
		own := map[api.Reach]string{
			api.ReachPrimary: c.ReadWrite(), api.ReachStandbys: c.ReadOnly(), api.ReachAll: c.Read(), api.ReachPooler: c.Pooler(),
		}
		service.Spec = corev1.ServiceSpec{
			Type: declared.Type, Ports: service.Spec.Ports, ExternalName: own[reach] + "." + c.Namespace + ".svc.cluster.local",
		}
	case reach == api.ReachPrimary:
		service.Annotations[names.AnnotationFollows] = c.ReadWrite()
	}
	return service
}
