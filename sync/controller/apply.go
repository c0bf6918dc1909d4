package controller

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// live is a cluster's objects as they are. Those that do not exist are nil.
type live struct {
	statefulSet *appsv1.StatefulSet
	budget      *policyv1.PodDisruptionBudget
	accepted    *corev1.ConfigMap
	services    map[string]*corev1.Service
	secrets     map[string]*corev1.Secret
}

// readLive reads them all before any is written, so that a clash of names refuses the cluster whole.
func (p *pass) readLive(ctx context.Context) (*live, error) {
	if p.live != nil {
		return p.live, nil
	}
	l := &live{services: map[string]*corev1.Service{}, secrets: map[string]*corev1.Secret{}}
	var err error
	if l.statefulSet, err = kube.StatefulSets.Own(ctx, p.kube, p.id, p.id.Name); err != nil {
		return nil, err
	}
	if l.budget, err = kube.Budgets.Own(ctx, p.kube, p.id, p.id.Name); err != nil {
		return nil, err
	}
	if l.accepted, err = kube.ConfigMaps.Own(ctx, p.kube, p.id, p.id.Accepted()); err != nil {
		return nil, err
	}
	for _, name := range []string{p.id.ReadWrite(), p.id.ReadOnly(), p.id.Read(), p.id.Headless()} {
		if l.services[name], err = kube.Services.Own(ctx, p.kube, p.id, name); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{p.id.CASecret(), p.id.TLSSecret(), p.id.AppSecret()} {
		if l.secrets[name], err = kube.Secrets.Own(ctx, p.kube, p.id, name); err != nil {
			return nil, err
		}
	}
	p.live = l
	return l, nil
}

// apply brings Kubernetes in line with the state, and returns the first failure. Each step is tried whatever
// became of the others, except where it rests on them.
func (p *pass) apply(ctx context.Context) error {
	if !p.state.HasSpec() {
		return nil
	}
	// heal is told even with hands off, and a StatefulSet that sync has taken away is put back.
	if p.state.Pause.ScopeAt(p.now) == api.ScopeAll && p.state.Ledger.Replacing == nil {
		return p.store(ctx)
	}
	live, err := p.readLive(ctx)
	if err != nil {
		return cmp.Or(p.store(ctx), err)
	}
	secrets := p.applySecrets(ctx, live)
	if secrets != nil && live.accepted == nil {
		return secrets
	}
	cluster := p.state.Objects()
	errs := []error{secrets, p.freeVolumes(ctx)}
	for _, disk := range cluster.Disks.Volumes {
		errs = append(errs, p.kube.EnsureClass(ctx, disk.Class))
	}
	for _, service := range cluster.Services() {
		errs = append(errs, kube.Services.Apply(ctx, p.kube, service, live.services[service.Name]))
	}
	errs = append(errs, kube.Budgets.Apply(ctx, p.kube, cluster.Budget(), live.budget))
	switch {
	case live.statefulSet != nil:
		errs = append(errs, p.update(ctx, live.statefulSet))
	case cmp.Or(errs...) != nil:
		errs = append(errs, p.store(ctx))
	default:
		errs = append(errs, p.start(ctx))
	}
	if l := p.state.Ledger; l.Origin == accept.FromGit && !p.state.Applied(p.object) {
		errs = append(errs, kube.Clusters.Apply(ctx, p.kube, cluster.Mirror(l.Labels, l.Annotations), p.object))
	}
	return cmp.Or(errs...)
}

func (p *pass) store(ctx context.Context) error { return p.storeIn(ctx, p.id.Accepted()) }

func (p *pass) storeIn(ctx context.Context, name string) error {
	stored, err := kube.ConfigMaps.Own(ctx, p.kube, p.id, name)
	if err != nil {
		return err
	}
	return kube.ConfigMaps.Apply(ctx, p.kube, p.state.Objects().ConfigMap(name, p.state.Encode()), stored)
}

// applySecrets generates credentials only where neither a Secret nor the memory has them.
func (p *pass) applySecrets(ctx context.Context, live *live) error {
	credentials := &p.memory.credentials
	credentials.Keep(live.secrets[p.id.CASecret()], live.secrets[p.id.TLSSecret()], live.secrets[p.id.AppSecret()])
	if err := credentials.Complete(p.id, p.now); err != nil {
		return err
	}
	for _, secret := range p.state.Objects().Secrets(*credentials) {
		if err := kube.Secrets.Apply(ctx, p.kube, secret, live.secrets[secret.Name]); err != nil {
			return err
		}
	}
	return nil
}
