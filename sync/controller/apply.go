package controller

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// live is a cluster's objects as they are. Those that do not exist are nil.
type live struct {
	statefulSet *appsv1.StatefulSet
	budget      *policyv1.PodDisruptionBudget
	accepted    *corev1.ConfigMap
	services    map[string]*corev1.Service
	secrets     objects.Found
	// clashes tell of the names that others have, where the cluster can do without.
	clashes []string
}

// readLive reads them all before any is written, so that a clash of names refuses the cluster whole.
func (p *pass) readLive(ctx context.Context) (*live, error) {
	if p.live != nil {
		return p.live, nil
	}
	l := &live{services: map[string]*corev1.Service{}, secrets: objects.Found{Own: map[string]*corev1.Secret{}, Taken: map[string]bool{}}}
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
	for _, name := range []string{p.id.CASecret(), p.id.TLSSecret(), p.id.Keyring()} {
		if l.secrets.Own[name], err = kube.Secrets.Own(ctx, p.kube, p.id, name); err != nil {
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
	secrets := p.applyPrivateSecrets(ctx, live)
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
	// The instances start whatever becomes of these.
	var extras error
	if secrets == nil {
		extras = cmp.Or(p.applyConnectionSecrets(ctx, live), p.applyOptional(ctx))
	}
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
	return cmp.Or(append(errs, extras)...)
}

func (p *pass) store(ctx context.Context) error { return p.storeIn(ctx, p.id.Accepted()) }

func (p *pass) storeIn(ctx context.Context, name string) error {
	stored, err := kube.ConfigMaps.Own(ctx, p.kube, p.id, name)
	if err != nil {
		return err
	}
	return kube.ConfigMaps.Apply(ctx, p.kube, p.state.Objects().ConfigMap(name, p.state.Encode()), stored)
}

// applyOptional brings in line what only some specs ask for.
func (p *pass) applyOptional(ctx context.Context) error {
	cluster := p.state.Objects()
	wanted := cluster.Optional(p.Namespace)
	if secret := cluster.SecretForPooler(p.memory.credentials); secret != nil {
		wanted = append(wanted, secret)
	}
	clashes, err := p.kube.ApplyOptional(ctx, p.id, wanted)
	for _, clash := range clashes {
		p.awaitName(clash)
	}
	return err
}

// awaitName notes a name that someone else has, and comes back for it: others' objects send no event.
func (p *pass) awaitName(clash error) {
	p.live.clashes = append(p.live.clashes, clash.Error())
	p.queue.AddAfter(p.id, retryEvery)
}

// awaited says what waits for a Secret or for a name, while the rest applies.
func (p *pass) awaited() []string {
	if p.live == nil {
		return p.memory.credentials.Awaited
	}
	return slices.Concat(p.memory.credentials.Awaited, p.live.clashes)
}

// removeObjects deletes all that apply makes round the StatefulSet.
func (p *pass) removeObjects(ctx context.Context) error {
	p.kube.Follow(p.id, nil)
	_, err := p.kube.ApplyOptional(ctx, p.id, nil)
	secrets := []string{p.id.CASecret(), p.id.TLSSecret(), p.id.Keyring()}
	for _, secret := range kube.Secrets.Owned(p.kube, p.id) {
		if objects.RoleOf(p.id, secret) != "" {
			secrets = append(secrets, secret.Name)
		}
	}
	return cmp.Or(err,
		remove(ctx, p, kube.Services, p.id.ReadWrite(), p.id.ReadOnly(), p.id.Read(), p.id.Headless()),
		remove(ctx, p, kube.Secrets, secrets...),
		remove(ctx, p, kube.Budgets, p.id.Name))
}
