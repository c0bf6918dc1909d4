package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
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
	// Volumes are kept safe and heal is told, even with hands off.
	retained := p.retainVolumes(ctx)
	if p.state.Pause.ScopeAt(p.now) == api.ScopeAll {
		return cmp.Or(p.store(ctx), retained)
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
	errs := []error{retained, secrets, p.kube.EnsureClass(ctx, p.state.Ledger.Class)}
	for _, service := range cluster.Services() {
		errs = append(errs, kube.Services.Apply(ctx, p.kube, service, live.services[service.Name]))
	}
	errs = append(errs, kube.Budgets.Apply(ctx, p.kube, cluster.Budget(), live.budget))
	if live.statefulSet != nil {
		// The pod template goes first, or heal would call the new spec Ready on the old pods.
		err := kube.StatefulSets.Apply(ctx, p.kube, cluster.StatefulSet(live.statefulSet), live.statefulSet)
		if isRace(err) {
			return err
		}
		errs = append(errs, err, p.store(ctx))
	} else if errs = append(errs, p.store(ctx)); cmp.Or(errs...) == nil {
		// The permission to be born is stored before there are volumes that would speak against it.
		errs = append(errs, p.start(ctx))
	}
	for _, claim := range p.kube.CachedClaims(p.id) {
		errs = append(errs, p.kube.Grow(ctx, claim, p.state.Spec.Storage.Size))
	}
	if l := p.state.Ledger; l.Origin == accept.FromGit && !p.state.Applied(p.object) {
		errs = append(errs, kube.Clusters.Apply(ctx, p.kube, cluster.Mirror(l.Labels, l.Annotations), p.object))
	}
	return cmp.Or(errs...)
}

func (p *pass) store(ctx context.Context) error {
	stored, err := kube.ConfigMaps.Own(ctx, p.kube, p.id, p.id.Accepted())
	if err != nil {
		return err
	}
	return kube.ConfigMaps.Apply(ctx, p.kube, p.state.Objects().Accepted(p.state.Encode()), stored)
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

// start creates the StatefulSet over the data that exists, or holds.
func (p *pass) start(ctx context.Context) error {
	claims, err := p.kube.FreshClaims(ctx, p.id)
	if err != nil {
		return err
	}
	pods, err := p.kube.Pods(ctx, p.id)
	if err != nil {
		return err
	}
	plan := p.state.PlanStart(p.health, accept.Storage{Claims: claims, Volumes: p.kube.Volumes(p.id)}, pods)
	if p.hold = plan.Hold; p.hold != "" {
		p.queue.AddAfter(p.id, retryEvery)
		return nil
	}
	if err := p.checkNames(ctx, &p.state); err != nil {
		return err
	}
	cluster := p.state.Objects()
	for _, name := range slices.Sorted(maps.Keys(plan.Rebind)) {
		if err := p.kube.Rebind(ctx, plan.Rebind[name], cluster.ClaimFor(name, plan.Rebind[name])); err != nil {
			return err
		}
		p.Log.Info("rebound a retained volume", "cluster", p.id.String(), "claim", name, "volume", plan.Rebind[name].Name)
	}
	set := cluster.StatefulSet(nil)
	set.Spec.Replicas = &plan.Replicas
	return kube.StatefulSets.Apply(ctx, p.kube, set, nil)
}

// retainVolumes also marks the volumes that a rebuild has replaced, so that a later rebinding is unambiguous.
func (p *pass) retainVolumes(ctx context.Context) error {
	var errs []error
	volumes := p.kube.Volumes(p.id)
	for _, claim := range p.kube.CachedClaims(p.id) {
		errs = append(errs, p.kube.Retain(ctx, p.id, claim))
		if !p.isFilled(claim) {
			continue
		}
		for _, volume := range volumes {
			if volume.Annotations[names.AnnotationClaim] == claim.Name && volume.Status.Phase == corev1.VolumeReleased &&
				volume.Name != claim.Spec.VolumeName {
				errs = append(errs, p.kube.Supersede(ctx, volume))
			}
		}
	}
	return cmp.Or(errs...)
}

// isFilled says whether the claim is known to hold everything: heal calls the cluster Ready, and has had
// something to tell since the claim was made, so that the word is not left over from before.
func (p *pass) isFilled(claim *corev1.PersistentVolumeClaim) bool {
	return p.health != nil && p.health.Phase == api.Ready && claim.Status.Phase == corev1.ClaimBound &&
		slices.ContainsFunc(p.health.Journal, func(event api.Event) bool { return event.Time.After(claim.CreationTimestamp.Time) })
}
