package objects

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/pgkeel/pgkeel/policy/names"
)

// controllerLabels are those by which the chart selects the controller's pods.
var controllerLabels = map[string]string{"app.kubernetes.io/name": "pgkeel"}

// networkPolicies restrict only what comes in. Probes need no rule, because a node always reaches its own pods.
func (c Cluster) networkPolicies(controllerNamespace string) []metav1.Object {
	if c.Spec.NetworkPolicy == nil {
		return nil
	}
	clients := admit(c.clients(), names.PostgresPort)
	policies := []metav1.Object{c.networkPolicy(c.Name, c.selector(),
		admit(podsIn(c.Namespace, c.selector()), names.PostgresPort, names.AgentPort),
		admit(podsIn(c.Namespace, c.poolerSelector()), names.PostgresPort, names.PoolerPort),
		admit(podsIn(controllerNamespace, controllerLabels), names.AgentPort),
		admit(nil, names.MetricsPort), // Prometheus may run anywhere
		clients,
	)}
	if c.Spec.Pooler != nil {
		policies = append(policies, c.networkPolicy(c.Pooler(), c.poolerSelector(), clients))
	}
	return policies
}

func (c Cluster) networkPolicy(name string, pods map[string]string, rules ...networkingv1.NetworkPolicyIngressRule) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"},
		ObjectMeta: meta(c.Cluster, name),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: pods},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     rules,
		},
	}
}

func (c Cluster) clients() []networkingv1.NetworkPolicyPeer {
	declared := c.Spec.NetworkPolicy.Clients
	if len(declared) == 0 {
		return podsIn(c.Namespace, nil)
	}
	var peers []networkingv1.NetworkPolicyPeer
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if client := declared[name]; client.CIDR != "" {
			peers = append(peers, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: client.CIDR}})
		} else {
			peers = append(peers, podsIn(cmp.Or(client.Namespace, c.Namespace), client.Labels)...)
		}
	}
	return peers
}

func podsIn(namespace string, labels map[string]string) []networkingv1.NetworkPolicyPeer {
	return []networkingv1.NetworkPolicyPeer{{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		PodSelector:       &metav1.LabelSelector{MatchLabels: labels},
	}}
}

// admit lets the peers reach the ports. No peers stands for everyone.
func admit(peers []networkingv1.NetworkPolicyPeer, ports ...int32) networkingv1.NetworkPolicyIngressRule {
	rule := networkingv1.NetworkPolicyIngressRule{From: peers}
	for _, port := range ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port))})
	}
	return rule
}
