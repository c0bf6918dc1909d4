package act

import (
	"bytes"
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/kubeapi"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// The authority is read again soon while no agent answers, or once sync has marked the pods for a changed Secret.
// The rare look is for a mark that was never made.
const (
	eagerRefresh = 10 * time.Second
	idleRefresh  = 6 * time.Hour
)

// agents holds a controller's links to the agents of one cluster.
type agents struct {
	cluster names.Cluster
	wake    func()
	orders  link.Feed
	timeout atomic.Int64
	links   map[string]*agentLink // by pod

	// authorities is the data of the Secret that the credentials were made from. It is nil until there are any.
	authorities map[string][]byte
	credentials link.Renewable
	// mark is the latest that sync has put on a pod, and news says that the Secret has not been read since.
	mark string
	news bool
	// issued is when the credentials were made, and refreshed when the authority was last read.
	issued, refreshed time.Time
}

type agentLink struct {
	address string
	hangUp  context.CancelFunc // nil until there are credentials to dial with
	report  atomic.Pointer[member.Report]
}

func newAgents(cluster names.Cluster, wake func()) *agents {
	return &agents{cluster: cluster, wake: wake, links: map[string]*agentLink{}}
}

// link keeps a link to each pod that has an address.
func (a *agents) link(ctx context.Context, pods map[string]*corev1.Pod, timeout time.Duration) {
	a.timeout.Store(int64(timeout))
	for name, l := range a.links {
		if pods[name] == nil || pods[name].Status.PodIP != l.address {
			a.drop(name)
		}
	}
	for name, pod := range pods {
		if mark := pod.Annotations[pki.AnnotationRefreshed]; mark > a.mark {
			a.mark, a.news = mark, true
		}
		if a.links[name] == nil && pod.Status.PodIP != "" {
			a.links[name] = &agentLink{address: pod.Status.PodIP}
		}
		if l := a.links[name]; l != nil && l.hangUp == nil && a.authorities != nil {
			a.dial(ctx, name, l)
		}
	}
}

func (a *agents) dial(ctx context.Context, pod string, l *agentLink) {
	end := &link.End[member.Report]{
		Out:     &a.orders,
		Timeout: func() time.Duration { return time.Duration(a.timeout.Load()) },
		Hear: func(report *member.Report) {
			if report != nil && report.Pod != pod {
				report = nil // the address has gone to another of the cluster's pods
			}
			l.report.Store(report)
			a.wake()
		},
	}
	ctx, l.hangUp = context.WithCancel(ctx)
	go end.Dial(ctx, net.JoinHostPort(l.address, strconv.Itoa(names.AgentPort)), a.credentials.Config())
}

func (a *agents) drop(pod string) {
	if hangUp := a.links[pod].hangUp; hangUp != nil {
		hangUp()
	}
	delete(a.links, pod)
}

func (a *agents) report(pod string) *member.Report {
	if l := a.links[pod]; l != nil {
		return l.report.Load()
	}
	return nil
}

func (a *agents) addresses() []string {
	var addresses []string
	for _, l := range a.links {
		addresses = append(addresses, l.address)
	}
	slices.Sort(addresses)
	return addresses
}

func (a *agents) order(order member.Order) error { return a.orders.Set(order) }

func (a *agents) heard() (n int) {
	for pod := range a.links {
		if a.report(pod) != nil {
			n++
		}
	}
	return n
}

// settled says that an agent which is not heard has had its chance, so that its silence is news.
func (a *agents) settled() bool {
	return a.heard() == len(a.links) || a.authorities != nil && time.Since(a.issued) > time.Duration(a.timeout.Load())
}

// refresh issues the controller's certificate from the cluster's authority, at first and when that has changed.
func (a *agents) refresh(ctx context.Context, client kubeapi.Interface) error {
	interval := idleRefresh
	if a.heard() == 0 || a.news {
		interval = eagerRefresh
	}
	if len(a.links) == 0 || a.authorities != nil && time.Since(a.refreshed) < interval {
		return nil
	}
	a.refreshed = time.Now()
	secret, err := client.CoreV1().Secrets(a.cluster.Namespace).Get(ctx, a.cluster.CASecret(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if a.news = false; maps.EqualFunc(secret.Data, a.authorities, bytes.Equal) {
		return nil
	}
	credentials, err := issue(a.cluster, secret.Data)
	if err != nil {
		return err
	}
	if a.credentials.Set(credentials); a.heard() == 0 {
		a.issued = time.Now()
	}
	a.authorities = secret.Data
	a.wake()
	return nil
}

func issue(cluster names.Cluster, data map[string][]byte) (*tls.Config, error) {
	authorities, err := pki.ReadAuthorities(data)
	if err != nil {
		return nil, err
	}
	signer, err := pki.ParseAuthority(authorities.Signer)
	if err != nil {
		return nil, err
	}
	own, err := signer.Issue(names.ControllerIdentity, nil, time.Now())
	if err != nil {
		return nil, err
	}
	return link.Credentials(cluster, authorities.Bundle(), own)
}
