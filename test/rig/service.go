package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/test/lab"
)

// ProxyQuiet is how long after a change to any Service the next is routed at once: kube-proxy syncs once a second at most.
const ProxyQuiet = 2 * time.Second

// Endpoints lists, in order, the pods to which a Service sends clients.
func (r *Rig) Endpoints(ctx context.Context, namespace, service string) ([]string, error) {
	list, err := r.Kube.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service})
	if err != nil {
		return nil, err
	}
	var pods []string
	for _, slice := range list.Items {
		for _, e := range slice.Endpoints {
			if e.TargetRef != nil && (e.Conditions.Ready == nil || *e.Conditions.Ready) {
				pods = append(pods, e.TargetRef.Name)
			}
		}
	}
	slices.Sort(pods)
	return slices.Compact(pods), nil
}

// LeadsTo is nil if a Service sends clients to just these pods, given in order.
func (r *Rig) LeadsTo(ctx context.Context, namespace, service string, want ...string) error {
	got, err := r.Endpoints(ctx, namespace, service)
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("service %s leads to %v, not to %v", service, got, want)
	}
	return err
}

// ServiceIP is a Service's cluster IP.
func (r *Rig) ServiceIP(ctx context.Context, namespace, service string) (string, error) {
	s, err := r.Kube.CoreV1().Services(namespace).Get(ctx, service, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return s.Spec.ClusterIP, nil
}

// probeService leads to the Git server, for want of anything else that is always there.
const probeService = `apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: default}
spec: {ports: [{port: ` + gitPort + `}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, namespace: default, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: "", port: ` + gitPort + `}]
endpoints: [{addresses: [` + lab.HubIP + `]}]
`

// AwaitRouting waits until every node routes a new Service. A node that was cut off looks ready long before its
// kube-proxy hears from the API server again.
func (r *Rig) AwaitRouting(ctx context.Context) (err error) {
	name := "probe-" + strconv.FormatInt(time.Now().UnixNano(), 36)
	if err := r.Apply(ctx, fmt.Sprintf(probeService, name)); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err,
			r.Kube.DiscoveryV1().EndpointSlices("default").Delete(ctx, name, metav1.DeleteOptions{}),
			r.Kube.CoreV1().Services("default").Delete(ctx, name, metav1.DeleteOptions{}))
	}()
	ip, err := r.ServiceIP(ctx, "default", name)
	if err != nil {
		return err
	}
	return r.Await(ctx, "every node to route a new Service", Long, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*pollInterval)
		defer cancel()
		for _, node := range r.Lab.Nodes() {
			conn, err := node.Dial(ctx, "tcp", net.JoinHostPort(ip, gitPort))
			if err != nil {
				return fmt.Errorf("node %s: %w", node.Name, err)
			}
			_ = conn.Close()
		}
		return nil
	})
}
