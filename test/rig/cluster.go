package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Shape is what varies between the suites' clusters.
type Shape struct {
	Name             string
	Instances, Major int
	// CPULimit limits each pod, if set.
	CPULimit string
	// Parameters are PostgreSQL's.
	Parameters map[string]string
	// Backups says that it has them, and Gate is their way to the store.
	Backups bool
	Gate    *Gate
	// More is a further line of the spec.
	More string
}

// File is where the cluster is declared.
func (s Shape) File() string { return Path + "/" + s.Name + ".yaml" }

// Manifest declares the cluster. It leaves every timer and every matter of safety to the defaults.
func (s Shape) Manifest() []byte {
	manifest := fmt.Appendf(nil, `apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata: {name: %s, namespace: %s}
spec:
  instances: %d
  postgres:
    image: postgres:%d
`, s.Name, Namespace, s.Instances, s.Major)
	if len(s.Parameters) > 0 {
		parameters, _ := json.Marshal(s.Parameters) // strings always can be
		manifest = fmt.Appendf(manifest, "    parameters: %s\n", parameters)
	}
	manifest = append(manifest, "  storage: {size: 4Gi}\n"...)
	if s.CPULimit != "" {
		manifest = fmt.Appendf(manifest, "  resources: {requests: {cpu: 50m}, limits: {cpu: %s}}\n", s.CPULimit)
	}
	if s.Gate != nil {
		manifest = fmt.Appendf(manifest, "  backup: %s\n", s.Gate.Store())
	}
	if s.More != "" {
		manifest = fmt.Appendf(manifest, "  %s\n", s.More)
	}
	return manifest
}

// Cluster is a handle on one of pgkeel's clusters.
type Cluster struct {
	names.Cluster
	Instances int
	rig       *Rig
}

// Cluster is a handle on a cluster that is declared by other means.
func (r *Rig) Cluster(name string, instances int) *Cluster {
	return &Cluster{names.Cluster{Namespace: Namespace, Name: name}, instances, r}
}

// Declare pushes a cluster's spec, and does not wait.
func (r *Rig) Declare(ctx context.Context, s Shape) (*Cluster, error) {
	_, err := r.Git.Push(ctx, "Declare "+s.Name, Files{s.File(): s.Manifest()})
	return r.Cluster(s.Name, s.Instances), err
}

// Health is what heal last said.
func (c *Cluster) Health(ctx context.Context) (health api.Health, err error) {
	err = c.read(ctx, c.Record(), names.KeyHealth, &health)
	return health, err
}

// Wanted is what sync last asked of heal.
func (c *Cluster) Wanted(ctx context.Context) (accepted api.Accepted, err error) {
	err = c.read(ctx, c.Accepted(), names.KeyAccepted, &accepted)
	return accepted, err
}

// Protocol is the record of the failover protocol.
func (c *Cluster) Protocol(ctx context.Context) (r record.Record, err error) {
	err = c.read(ctx, c.Record(), names.KeyRecord, &r)
	return r, err
}

func (c *Cluster) read(ctx context.Context, configMap, key string, into any) error {
	m, err := c.rig.Kube.CoreV1().ConfigMaps(c.Namespace).Get(ctx, configMap, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(m.Data[key]), into); err != nil {
		return fmt.Errorf("%s in %s: %w", key, configMap, err)
	}
	return nil
}

// Pods lists the cluster's pods.
func (c *Cluster) Pods(ctx context.Context) ([]Pod, error) {
	return c.rig.Pods(ctx, c.Namespace, names.LabelCluster+"="+c.Name, names.Container)
}

// View is a healthy cluster at one moment.
type View struct {
	Health   api.Health
	Primary  Pod
	Standbys []Pod
}

// Pods lists every instance, the primary first.
func (v View) Pods() []Pod { return append([]Pod{v.Primary}, v.Standbys...) }

// Healthy fails unless Health, the pods and the three Services agree that every instance serves and votes.
func (c *Cluster) Healthy(ctx context.Context) (v View, err error) {
	if v.Health, err = c.Health(ctx); err != nil {
		return v, err
	}
	if v.Health.Phase != api.Ready {
		return v, fmt.Errorf("it is %s: %s", v.Health.Phase, v.Health.Message)
	}
	pods, err := c.Pods(ctx)
	if err != nil {
		return v, err
	}
	if err := AllReady(pods, c.Instances); err != nil {
		return v, err
	}
	for _, pod := range pods {
		if !slices.ContainsFunc(v.Health.Instances, func(i api.Instance) bool { return i.Name == pod.Name && i.Voter && i.Role != "" }) {
			return v, fmt.Errorf("it is Ready, but %s does not both serve and vote", pod.Name)
		}
		if pod.Name == v.Health.Primary {
			v.Primary = pod
		} else {
			v.Standbys = append(v.Standbys, pod)
		}
	}
	for service, want := range map[string][]Pod{c.ReadWrite(): {v.Primary}, c.ReadOnly(): v.Standbys, c.Read(): pods} {
		if err := c.rig.LeadsTo(ctx, c.Namespace, service, Names(want)...); err != nil {
			return v, err
		}
	}
	return v, nil
}

// AwaitHealthy waits until the cluster is Healthy. Just after a fault that may be old news: use Clients.Settle then.
func (c *Cluster) AwaitHealthy(ctx context.Context) (v View, err error) {
	err = c.rig.Await(ctx, c.Name+" to be healthy", Long, func(ctx context.Context) (err error) {
		v, err = c.Healthy(ctx)
		return err
	})
	return v, err
}

// AwaitHealth waits until Health passes a check, and returns it.
func (c *Cluster) AwaitHealth(ctx context.Context, what string, check func(api.Health) bool) (health api.Health, err error) {
	err = c.rig.Await(ctx, c.Name+" "+what, Short, func(ctx context.Context) (err error) {
		if health, err = c.Health(ctx); err == nil && !check(health) {
			err = fmt.Errorf("it is %s, with primary %s in term %d: %s", health.Phase, health.Primary, health.Term, health.Message)
		}
		return err
	})
	return health, err
}

// AwaitMove waits until a pod other than that one is the primary.
func (c *Cluster) AwaitMove(ctx context.Context, from string) (api.Health, error) {
	return c.AwaitHealth(ctx, "to move its primary from "+from, func(h api.Health) bool { return h.Primary != from && h.Primary != "" })
}

// AwaitRested waits until the next failover would be neither delayed nor held against the one after it.
func (c *Cluster) AwaitRested(ctx context.Context) error {
	return c.rig.Await(ctx, c.Name+" to rest from its failovers", Long, func(ctx context.Context) error {
		r, err := c.Protocol(ctx)
		if err != nil {
			return err
		}
		// The back-off doubles from the second failover of a streak on, and the streak lapses 10 s after it.
		if b := r.Backoff; b.Streak >= 2 && time.Since(b.Ended) < time.Second<<min(b.Streak-1, 5)+10*time.Second {
			return fmt.Errorf("it has had %d in a row", b.Streak)
		}
		return nil
	})
}

// Superuser runs SQL as the superuser in a pod, and returns what psql prints.
func (c *Cluster) Superuser(ctx context.Context, pod Pod, sql string) (string, error) {
	return c.rig.Kubectl(ctx, "exec", "--namespace", pod.Namespace, pod.Name, "--container", pod.Container, "--",
		"psql", "--no-align", "--tuples-only", "--command", sql)
}
