package objects

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/names"
)

func pooled() Cluster {
	c := shop
	c.Spec.Pooler = &api.Pooler{Image: "pgbouncer:1"}
	return c
}

func optional[T metav1.Object](t *testing.T, c Cluster, name string) (found T) {
	t.Helper()
	for _, object := range c.Optional("system") {
		if typed, ok := object.(T); ok && object.GetName() == name && Owned(c.Cluster, object) {
			return typed
		}
	}
	t.Fatalf("there is no %T %s", found, name)
	return found
}

func TestPoolersAreNotInstances(t *testing.T) {
	c := pooled()
	c.Spec.Pooler.Labels = map[string]string{names.LabelCluster: "shop", names.LabelPooler: "cart", "team": "a"}
	pod := labels.Set(optional[*appsv1.Deployment](t, c, "shop-pooler").Spec.Template.Labels)
	pooling := labels.SelectorFromSet(optional[*corev1.Service](t, c, "shop-pooler").Spec.Selector)
	if pod.Has(names.LabelCluster) || !pod.Has("team") || !pooling.Matches(pod) || pooling.Matches(labels.Set(c.PodTemplate().Labels)) {
		t.Errorf("a pooler has the labels %v, and its Service selects %v", pod, pooling)
	}
	if len(shop.Optional("system")) > 0 {
		t.Error("a plain spec has optional objects")
	}
}

func TestPoolersOutlastOtherChanges(t *testing.T) {
	c := pooled()
	c.Spec.Postgres.Image, c.Spec.Labels, c.Spec.NodeSelector = "postgres:18.1", map[string]string{"a": "b"}, map[string]string{"a": "b"}
	c.Spec.Pooler.Mode, c.Spec.Pooler.Parameters = bouncer.Session, map[string]api.Value{"default_pool_size": "5"}
	if !reflect.DeepEqual(optional[*appsv1.Deployment](t, c, "shop-pooler"), optional[*appsv1.Deployment](t, pooled(), "shop-pooler")) {
		t.Error("the Deployment changed")
	}
	settings, err := bouncer.Parse([]byte(optional[*corev1.ConfigMap](t, c, "shop-pooler").Data[names.KeyPooler]))
	if err != nil || settings.Mode != bouncer.Session || settings.Parameters["default_pool_size"] != "5" {
		t.Errorf("got %+v, %v", settings, err)
	}
	c.Spec.Instances = new(int32(0))
	if replicas := *optional[*appsv1.Deployment](t, c, "shop-pooler").Spec.Replicas; replicas != 0 {
		t.Errorf("a hibernated cluster has %d poolers", replicas)
	}
}

func TestFurtherServices(t *testing.T) {
	c := pooled()
	c.Spec.Services = map[string]api.Service{
		"outside": {Type: corev1.ServiceTypeLoadBalancer, SourceRanges: map[string]bool{"10.0.0.0/8": true, "192.0.2.0/24": false}},
		"reports": {To: api.ReachStandbys, Labels: map[string]string{names.LabelCluster: "cart"}},
		"alias":   {Type: corev1.ServiceTypeExternalName},
	}
	outside, reports, alias := optional[*corev1.Service](t, c, "outside"), optional[*corev1.Service](t, c, "reports"), optional[*corev1.Service](t, c, "alias")
	if outside.Spec.Selector != nil || outside.Annotations[names.AnnotationFollows] != "shop-rw" || !outside.Spec.PublishNotReadyAddresses ||
		!slices.Equal(outside.Spec.LoadBalancerSourceRanges, []string{"10.0.0.0/8"}) {
		t.Errorf("got %+v", outside)
	}
	if !reflect.DeepEqual(reports.Spec, c.Services()[1].Spec) || reports.Labels[names.LabelCluster] != "shop" || reports.Annotations[names.AnnotationFollows] != "" {
		t.Errorf("got %+v", reports)
	}
	if alias.Spec.ExternalName != "shop-rw.prod.svc.cluster.local" || alias.Annotations[names.AnnotationFollows] != "" {
		t.Errorf("got %+v", alias)
	}
}

// reaches lists the ports that a policy opens to a pod.
func reaches(policy *networkingv1.NetworkPolicy, namespace string, pod map[string]string) (ports []int) {
	admits := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock == nil && labels.SelectorFromSet(peer.PodSelector.MatchLabels).Matches(labels.Set(pod)) &&
			labels.SelectorFromSet(peer.NamespaceSelector.MatchLabels).Matches(labels.Set{corev1.LabelMetadataName: namespace})
	}
	for _, rule := range policy.Spec.Ingress {
		for _, port := range rule.Ports {
			if len(rule.From) == 0 || slices.ContainsFunc(rule.From, admits) {
				ports = append(ports, port.Port.IntValue())
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func TestNetworkPolicies(t *testing.T) {
	c, web := pooled(), map[string]string{"app": "web"}
	c.Spec.NetworkPolicy = &api.NetworkPolicy{Clients: map[string]api.Peer{"web": {Namespace: "apps", Labels: web}, "office": {CIDR: "192.0.2.0/24"}}}
	instances, poolers := optional[*networkingv1.NetworkPolicy](t, c, "shop"), optional[*networkingv1.NetworkPolicy](t, c, "shop-pooler")
	pooler := optional[*appsv1.Deployment](t, c, "shop-pooler").Spec.Template.Labels
	for _, from := range []struct {
		namespace string
		labels    map[string]string
		want      string
	}{
		{"prod", c.PodTemplate().Labels, "[5432 7432 9187] []"},
		{"prod", pooler, "[5432 7434 9187] []"},
		{"system", controllerLabels, "[7432 9187] []"},
		{"apps", web, "[5432 9187] [5432]"},
		{"apps", controllerLabels, "[9187] []"},
		{"apps", c.PodTemplate().Labels, "[9187] []"},
		{"prod", web, "[9187] []"},
	} {
		if got := fmt.Sprint(reaches(instances, from.namespace, from.labels), reaches(poolers, from.namespace, from.labels)); got != from.want {
			t.Errorf("%v in %s reaches %s, not %s", from.labels, from.namespace, got, from.want)
		}
	}
	if !slices.Equal(instances.Spec.PolicyTypes, []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}) {
		t.Errorf("it restricts %v", instances.Spec.PolicyTypes)
	}
	c.Spec.NetworkPolicy.Clients = nil
	open := optional[*networkingv1.NetworkPolicy](t, c, "shop")
	if got := fmt.Sprint(reaches(open, "prod", nil), reaches(open, "apps", web)); got != "[5432 9187] [9187]" {
		t.Errorf("with no clients named, pods reach %s", got)
	}
}
