package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// update brings the claims and the live StatefulSet in line with the state, and stores that.
func (p *pass) update(ctx context.Context, live *appsv1.StatefulSet) error {
	cluster, replacing := p.state.Objects(), p.state.Ledger.Replacing
	if live.DeletionTimestamp != nil {
		return p.store(ctx)
	}
	storage := p.storage()
	if standIns := p.state.StandIns(*live.Spec.Replicas, p.health, storage); replacing == nil && standIns != nil {
		p.state.Displace(standIns, storage, p.now)
		replacing = &accept.Replacement{UID: live.UID, Replicas: *live.Spec.Replicas, Since: p.now.UTC(), Rebinding: true}
		p.noteReplacement(replacing)
	}
	if replacing != nil && replacing.Rebinding && replacing.UID == live.UID {
		// While it is there, it makes a blank claim for each one that is deleted.
		if err := p.store(ctx); err != nil {
			return err
		}
		return kube.StatefulSets.Orphan(ctx, p.kube, live)
	}
	grown := p.growClaims(ctx)
	fits := cluster.Fits(live)
	if !fits && grown == nil {
		return p.replace(ctx, live)
	}
	// The pod template goes first, or heal would call the new spec Ready on the old pods.
	err := kube.StatefulSets.Apply(ctx, p.kube, cluster.StatefulSet(live), live)
	if isRace(err) {
		return err
	}
	if fits {
		if replacing != nil {
			p.noteReplacement(nil)
		}
		for _, claim := range p.state.Stillborn(storage) {
			err = cmp.Or(err, kube.Claims.Delete(ctx, p.kube, claim))
		}
		err = cmp.Or(err, p.reviveStranded(ctx, live))
	}
	return cmp.Or(p.store(ctx), grown, err)
}

// replace deletes a StatefulSet for the sake of its immutable claim templates, and leaves its pods running.
// The replicas are stored first and the deletion holds only if they have not changed, so whoever leads next can
// create the successor.
func (p *pass) replace(ctx context.Context, live *appsv1.StatefulSet) error {
	if err := kube.StatefulSets.TryCreate(ctx, p.kube, p.state.Objects().StatefulSet(nil)); err != nil {
		return cmp.Or(p.store(ctx), err)
	}
	if r := p.state.Ledger.Replacing; r == nil || r.UID != live.UID || r.Replicas != *live.Spec.Replicas {
		p.noteReplacement(&accept.Replacement{UID: live.UID, Replicas: *live.Spec.Replicas, Since: p.now.UTC()})
	}
	if err := p.store(ctx); err != nil {
		return err
	}
	return kube.StatefulSets.Orphan(ctx, p.kube, live)
}

func (p *pass) noteReplacement(replacement *accept.Replacement) {
	p.state.Ledger.Replacing = replacement
	p.state.Stamp(p.memory.state, p.now)
	p.memory.state = p.state
}

// start creates the StatefulSet over the data that exists, or holds.
func (p *pass) start(ctx context.Context) error {
	// The permission to be born is stored before there are volumes that would speak against it.
	if err := p.store(ctx); err != nil {
		return err
	}
	claims, err := p.kube.FreshClaims(ctx, p.id)
	if err != nil {
		return err
	}
	pods, err := p.kube.Pods(ctx, p.id)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(claims, p.state.Displaces) {
		p.hold = "waiting for the blank claims to go"
		p.queue.AddAfter(p.id, time.Second) // pods send no event
		return p.removeStandIns(ctx, claims)
	}
	plan := p.state.PlanStart(p.health, accept.Storage{Claims: claims, Volumes: p.kube.Volumes(p.id)}, pods)
	if p.hold = plan.Hold; p.hold != "" {
		p.queue.AddAfter(p.id, retryEvery)
		return nil
	}
	if err := p.checkNames(ctx, &p.state); err != nil {
		return err
	}
	if len(plan.Rebind) > 0 {
		if err := p.noteRebinding(ctx); err != nil {
			return err
		}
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

// noteRebinding keeps a rebinding that is interrupted from being taken for a plain replacement.
func (p *pass) noteRebinding(ctx context.Context) error {
	old := p.state.Ledger.Replacing
	if old == nil || old.Rebinding {
		return nil
	}
	p.noteReplacement(&accept.Replacement{UID: old.UID, Replicas: old.Replicas, Since: old.Since, Rebinding: true})
	return p.store(ctx)
}

// removeStandIns deletes the blank claims, and the pods that hold them. Their volumes are labelled first, so that
// they can be freed once the cluster is back.
func (p *pass) removeStandIns(ctx context.Context, claims []*corev1.PersistentVolumeClaim) error {
	if _, err := p.kube.KillPods(ctx, p.id); err != nil {
		return err
	}
	return p.removeClaims(ctx, slices.DeleteFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool { return !p.state.Displaces(claim) }))
}

// reviveStranded does the StatefulSet controller's work for the pods that it does not get to.
func (p *pass) reviveStranded(ctx context.Context, set *appsv1.StatefulSet) error {
	stranded := p.state.Stranded(*set.Spec.Replicas, p.storage())
	if len(stranded) == 0 || set.Status.ReadyReplicas >= *set.Spec.Replicas || set.Status.ObservedGeneration != set.Generation {
		return nil
	}
	p.queue.AddAfter(p.id, retryEvery) // pods send no event
	var err error
	for _, ordinal := range stranded {
		pod, claims := objects.Instance(set, ordinal)
		err = cmp.Or(err, p.kube.Revive(ctx, pod, claims))
	}
	return err
}
