package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/ledger"
)

// Login is what the cluster's Secret tells an application, with the server's certificate verified in full.
func (c *Cluster) Login(ctx context.Context) (ledger.Login, error) {
	secret, err := c.rig.Kube.CoreV1().Secrets(c.Namespace).Get(ctx, c.AppSecret(), metav1.GetOptions{})
	if err != nil {
		return ledger.Login{}, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(secret.Data[names.KeyCACert]) {
		return ledger.Login{}, fmt.Errorf("secret %s holds no certificate in %s", secret.Name, names.KeyCACert)
	}
	return ledger.Login{
		User:     string(secret.Data["username"]),
		Password: string(secret.Data[names.KeyPassword]),
		Database: string(secret.Data["dbname"]),
		TLS:      &tls.Config{RootCAs: roots, ServerName: string(secret.Data["host"]), MinVersion: tls.VersionTLS12},
	}, nil
}

// Clients are an application of one cluster: writers that share a ledger.
type Clients struct {
	Cluster *Cluster
	Ledger  *ledger.Ledger
	Login   ledger.Login

	serviceIP string
	writers   []*ledger.Writer
	routed    []*ledger.Writer // those that go through the Service
	verified  int              // how many rows were found on every instance
	addresses sync.Map         // each pod's IP when it was last seen
}

// Clients waits for the cluster to be healthy, and opens a ledger in it. It has no writers yet.
func (c *Cluster) Clients(ctx context.Context) (*Clients, error) {
	cs := &Clients{Cluster: c}
	return cs, cs.Reconnect(ctx)
}

// Reconnect stops the writers, waits for the cluster to be healthy, and reads its Secret and its address anew.
func (cs *Clients) Reconnect(ctx context.Context) error {
	cs.Stop()
	c := cs.Cluster
	return c.rig.Await(ctx, c.Name+" to be healthy and take a client", Long, func(ctx context.Context) error {
		view, err := c.Healthy(ctx)
		if err != nil {
			return err
		}
		if cs.Login, err = c.Login(ctx); err != nil {
			return err
		}
		if cs.serviceIP, err = c.rig.ServiceIP(ctx, c.Namespace, c.ReadWrite()); err != nil {
			return err
		}
		cs.remember(view.Pods())
		if cs.Ledger == nil {
			cs.Ledger, err = ledger.Create(ctx, cs.At(view.Primary))
		}
		return err
	})
}

// At is a pod, reached from outside every node.
func (cs *Clients) At(pod Pod) ledger.Target {
	return cs.Login.At(pod.Name, pod.IP, cs.Cluster.rig.Lab.Dial)
}

// Service is the read-write Service, reached from a node.
func (cs *Clients) Service(from *lab.Node) ledger.Target {
	return cs.Login.At(cs.Cluster.ReadWrite()+" from "+from.Name, cs.serviceIP, from.Dial)
}

// WriteThroughService starts a writer on a node. Settle expects it to commit.
func (cs *Clients) WriteThroughService(ctx context.Context, from *lab.Node, pace ledger.Pace) *ledger.Writer {
	w := cs.Ledger.Write(ctx, cs.Service(from), pace)
	cs.writers, cs.routed = append(cs.writers, w), append(cs.routed, w)
	return w
}

// WriteEverywhere starts a writer through the Service on every node, and one straight to each pod from the pod's
// own node. That one stays with a primary that is cut off from all else, as a client of a split brain would.
func (cs *Clients) WriteEverywhere(ctx context.Context) error {
	pods, err := cs.Cluster.Pods(ctx)
	if err != nil {
		return err
	}
	l, pace := cs.Cluster.rig.Lab, ledger.Pace{Pause: 100 * time.Millisecond, Retry: 400 * time.Millisecond}
	for _, node := range l.Nodes() {
		cs.WriteThroughService(ctx, node, pace)
	}
	pace.Linger = true
	for _, pod := range pods {
		dial := func(ctx context.Context) (net.Conn, error) {
			latest, _ := cs.addresses.Load(pod.Name)
			at := latest.(Pod)
			return l.Node(at.Node).Dial(ctx, "tcp", net.JoinHostPort(at.IP, strconv.Itoa(names.PostgresPort)))
		}
		cs.writers = append(cs.writers, cs.Ledger.Write(ctx, ledger.Target{Login: cs.Login, Name: pod.Name, Dial: dial}, pace))
	}
	return nil
}

func (cs *Clients) remember(pods []Pod) {
	for _, pod := range pods {
		cs.addresses.Store(pod.Name, pod)
	}
}

// Stop ends the writers.
func (cs *Clients) Stop() {
	for _, w := range cs.writers {
		w.Stop()
	}
	cs.writers, cs.routed = nil, nil
}

// Rewind stops the writers, and from now on expects just these rows of the past, as after a restore.
func (cs *Clients) Rewind(rows []int64) {
	cs.Stop()
	cs.Ledger.Reset(rows)
	cs.verified = 0
}

// AwaitCommit waits until some writer gets a new commit through the Service.
func (cs *Clients) AwaitCommit(ctx context.Context) error {
	since := time.Now()
	return cs.Cluster.rig.Await(ctx, cs.Cluster.Name+" to commit", Short, func(context.Context) (err error) {
		for _, w := range cs.routed {
			if err = w.CommittedSince(since); err == nil {
				break
			}
		}
		return err
	})
}

// AwaitSetting waits until the cluster is healthy, and every instance shows that value of a parameter.
func (cs *Clients) AwaitSetting(ctx context.Context, parameter, value string) error {
	return cs.Cluster.rig.Await(ctx, fmt.Sprintf("%s to have a %s of %s", cs.Cluster.Name, parameter, value), Long, func(ctx context.Context) error {
		view, err := cs.Cluster.Healthy(ctx)
		if err != nil {
			return err
		}
		for _, pod := range view.Pods() {
			if got, err := cs.At(pod).Query(ctx, "SHOW "+parameter); !slices.Equal(got, []string{value}) {
				return errors.Join(err, fmt.Errorf("%s has %v", pod.Name, got))
			}
		}
		return nil
	})
}

// LostError says that an instance lacks acknowledged rows.
type LostError struct {
	Pod  string
	Rows []int64
}

func (e *LostError) Error() string {
	return fmt.Sprintf("%s lacks %d acknowledged rows, from row %d on", e.Pod, len(e.Rows), e.Rows[0])
}

// Settle waits until the cluster is healthy in word and deed: every writer gets a new commit through the Service,
// and every instance shows the rows acknowledged since the last Settle, those new ones included.
func (cs *Clients) Settle(ctx context.Context) (view View, err error) {
	since := time.Now()
	var rows []int64
	err = cs.Cluster.rig.Await(ctx, cs.Cluster.Name+" to be healthy with every acknowledged row", Long, func(ctx context.Context) (err error) {
		if view, err = cs.Cluster.Healthy(ctx); err != nil {
			return err
		}
		cs.remember(view.Pods())
		for _, w := range cs.routed {
			if err := w.CommittedSince(since); err != nil {
				return err
			}
		}
		if rows == nil {
			rows = cs.Ledger.Acknowledged() // taken once, or a standby that trails a little would never pass
		}
		for _, pod := range view.Pods() {
			missing, err := cs.Ledger.Missing(ctx, cs.At(pod), rows[cs.verified:])
			if err != nil {
				return err
			}
			if len(missing) > 0 {
				return &LostError{pod.Name, missing}
			}
		}
		return nil
	})
	if err == nil {
		cs.verified = len(rows)
	}
	return view, err
}

// Finish stops the writers, and finds every row that was ever acknowledged on every instance. It returns their number.
func (cs *Clients) Finish(ctx context.Context) (int, error) {
	cs.Stop()
	cs.verified = 0
	_, err := cs.Settle(ctx)
	return cs.verified, err
}
