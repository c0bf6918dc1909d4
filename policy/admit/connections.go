package admit

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	maxServices = 20
	maxHosts    = 20
	maxPoolers  = 20
)

var poolerPath = Path{"spec", "pooler"}

// OwnServices are the names that every cluster keeps for itself.
func OwnServices(id names.Cluster) []string {
	return []string{id.ReadWrite(), id.ReadOnly(), id.Read(), id.Headless(), id.Pooler()}
}

func (e *Errors) checkConnections(id names.Cluster, spec api.Spec) {
	for at, name := range entries(e, Path{"spec", "services"}, spec.Services, maxServices) {
		switch {
		case validation.IsDNS1035Label(name) != nil:
			e.add(at, "must be up to 63 lower-case letters, digits and inner hyphens, and start with a letter")
		case slices.Contains(OwnServices(id), name):
			e.add(at, "is the name of one of the cluster's own Services")
		}
		e.checkService(at, spec.Services[name], spec.Pooler != nil)
	}
	if policy := spec.NetworkPolicy; policy != nil {
		for at, name := range entries(e, Path{"spec", "networkPolicy", "clients"}, policy.Clients, maxEntries) {
			e.checkPeer(at, policy.Clients[name])
		}
	}
	if spec.Pooler != nil {
		e.checkPooler(*spec.Pooler)
	}
	e.checkMetadata(Path{"spec", "secretLabels"}, Path{"spec", "secretAnnotations"}, spec.SecretLabels, spec.SecretAnnotations)
}

func (e *Errors) checkService(at Path, service api.Service, pooled bool) {
	switch {
	case service.To == api.ReachPooler && !pooled:
		e.add(at.child("to"), "needs spec.pooler")
	case service.To != "":
		checkChoice(e, at.child("to"), service.To, api.ReachPrimary, api.ReachStandbys, api.ReachAll, api.ReachPooler)
	}
	if service.Type != "" {
		checkChoice(e, at.child("type"), service.Type,
			corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName)
	}
	checkEach(e, at.child("hosts"), service.Hosts, maxHosts, func(host string, _ bool) string {
		if validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*.")) != nil {
			return "is not a DNS name in lower case"
		}
		return ""
	})
	checkEach(e, at.child("sourceRanges"), service.SourceRanges, maxEntries, func(cidr string, _ bool) string {
		if service.Type != corev1.ServiceTypeLoadBalancer {
			return "restricts only a Service of type LoadBalancer"
		}
		return rangeFault(cidr)
	})
	if len(service.SourceRanges) > 0 && !slices.Contains(slices.Collect(maps.Values(service.SourceRanges)), true) {
		e.add(at.child("sourceRanges"), "are all false, which would admit everyone; for that, set 0.0.0.0/0 to true")
	}
	e.checkMetadata(at.child("labels"), at.child("annotations"), service.Labels, service.Annotations)
}

func rangeFault(cidr string) string {
	switch prefix, err := netip.ParsePrefix(cidr); {
	case err != nil:
		return "must be a range such as 10.0.0.0/8"
	case prefix != prefix.Masked():
		return "must start at the range's first address: " + prefix.Masked().String()
	}
	return ""
}

func (e *Errors) checkPeer(at Path, peer api.Peer) {
	switch {
	case peer.CIDR != "" && (peer.Namespace != "" || len(peer.Labels) > 0):
		e.add(at, "takes a cidr, or else a namespace and labels")
	case peer.CIDR != "":
		e.addFault(at.child("cidr"), rangeFault(peer.CIDR))
	case peer.Namespace != "":
		e.checkNamespace(at.child("namespace"), peer.Namespace)
	}
	e.checkLabels(at.child("labels"), peer.Labels)
}

func (e *Errors) checkPooler(pooler api.Pooler) {
	at := poolerPath
	if !imageName.MatchString(pooler.Image) {
		e.add(at.child("image"), "must name an image that has pgbouncer")
	}
	if n := pooler.Instances; n != nil && (*n < 1 || *n > maxPoolers) {
		e.add(at.child("instances"), "must be from 1 to %d", maxPoolers)
	}
	if pooler.Mode != "" {
		checkChoice(e, at.child("mode"), pooler.Mode, bouncer.Transaction, bouncer.Session)
	}
	checkEach(e, at.child("parameters"), pooler.Parameters, maxEntries, func(name string, value api.Value) string {
		fault := bouncer.Fault(name, string(value))
		if fault != "" && !slices.Contains(bouncer.Names(), name) {
			fault += Suggest(name, bouncer.Names())
		}
		return fault
	})
	e.checkResources(at.child("resources"), pooler.Resources, minPoolerMemory)
	e.checkPlacement(at, pooler.NodeSelector, pooler.Tolerations)
	e.checkMetadata(at.child("labels"), at.child("annotations"), pooler.Labels, pooler.Annotations)
}
