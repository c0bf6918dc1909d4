package controller

import (
	"cmp"
	"context"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

func (p *pass) storage() accept.Storage {
	storage := accept.Storage{Claims: p.kube.CachedClaims(p.id), Volumes: p.kube.Volumes(p.id), Classes: p.kube.Classes()}
	if set := kube.StatefulSets.Cached(p.kube, p.id.Namespace, p.id.Name); set != nil {
		storage.Templates = set.Spec.VolumeClaimTemplates
	}
	return storage
}

// retainVolumes keeps the data safe. It waits for no spec, no pause and no Git.
func (p *pass) retainVolumes(ctx context.Context) (err error) {
	storage := p.storage()
	for _, claim := range storage.Claims {
		err = cmp.Or(err, p.kube.Retain(ctx, p.id, claim))
	}
	for _, volume := range storage.Volumes {
		if reason := p.state.KeepReason(volume, p.health, storage); reason != "" && volume.Annotations[names.AnnotationKeep] == "" {
			err = cmp.Or(err, p.kube.Keep(ctx, volume, reason))
		}
	}
	return err
}

// freeVolumes also marks the discarded volumes that must stay, so that a later rebinding is unambiguous.
func (p *pass) freeVolumes(ctx context.Context) (err error) {
	if p.pulse.Load() != beating {
		return nil
	}
	storage := p.storage()
	for _, volume := range storage.Volumes {
		if p.state.Discarded(volume, p.health, storage) {
			err = cmp.Or(err, p.kube.Supersede(ctx, volume, accept.Unfreed(volume) == ""))
		}
	}
	return err
}

func (p *pass) growClaims(ctx context.Context) (err error) {
	storage := p.storage()
	for _, claim := range p.state.Undersized(storage) {
		if volume, _, _ := p.id.ParseClaim(claim.Name); storage.Grows(claim) {
			err = cmp.Or(err, p.kube.Grow(ctx, claim, p.state.Ledger.Disks.Volumes[volume].Size))
		}
	}
	return err
}
