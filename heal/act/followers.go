package act

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/policy/names"
)

// routeFollowers routes each further Service that follows the read-write Service to where that one leads. They go after it,
// because kube-proxy would keep it waiting behind them, and in the background, because nothing must wait for them.
func (k *keeper) routeFollowers(ctx context.Context, seen *observation) {
	route := seen.view.Route
	if route == nil || route.Pod == "" {
		return
	}
	services, _ := k.cache.namespaces[k.cluster.Namespace].services.GetIndexer().ByIndex(byCluster, k.cluster.Name) // the index exists
	for _, object := range services {
		service := object.(*corev1.Service)
		if !k.trails(service, *route) {
			continue
		}
		if _, busy := k.following.LoadOrStore(service.Name, true); !busy {
			go k.follow(ctx, service, *route)
		}
	}
}

// trails says that the Service follows the read-write Service, leads elsewhere, and knows of no later term.
func (k *keeper) trails(service *corev1.Service, route decide.Route) bool {
	follows := service.Annotations[names.AnnotationOwner] == k.cluster.String() && service.Annotations[names.AnnotationFollows] == k.cluster.ReadWrite()
	term := routeOf(service).Term
	return follows && (term < route.Term || term == route.Term && !maps.Equal(service.Spec.Selector, k.selector(route)))
}

func (k *keeper) follow(ctx context.Context, service *corev1.Service, route decide.Route) {
	defer k.following.Delete(service.Name)
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	switch _, err := k.point(ctx, service, route); {
	case err == nil:
		k.log.Info("routed a further Service", "service", service.Name, "pod", route.Pod, "term", route.Term)
	case !lostRace(err):
		k.log.Warn("cannot route a further Service", "service", service.Name, "error", err)
		time.Sleep(5 * busyLook)
	}
}
