package controller

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// destroy takes the cluster a step towards its end. The decision lies in the tombstone from before anything is
// deleted until Git has been told, so any leader can finish it.
func (p *pass) destroy(ctx context.Context) error {
	if reborn, err := p.isReborn(ctx); err != nil || reborn {
		if reborn {
			p.forget(p.id)
			p.queue.Add(p.id)
		}
		return err
	}
	tombstone, err := kube.ConfigMaps.Own(ctx, p.kube, p.id, p.id.Tombstone())
	if err == nil && tombstone == nil {
		if err = p.store(ctx); err == nil {
			err = p.storeIn(ctx, p.id.Tombstone())
		}
	}
	var pending string
	if err == nil {
		pending, err = p.demolish(ctx)
	}
	if err != nil {
		if p.lasts(err) {
			p.publish(p.cleanReport(p.state.Obituary(err.Error())), nil)
		}
		return err
	}
	p.publish(p.cleanReport(p.state.Obituary(pending)), nil)
	if pending != "" || tombstone == nil || p.git.Status == nil || p.git.Status.Reports[p.id].Phase != api.Destroyed {
		p.queue.AddAfter(p.id, time.Second) // pods send no event
		return nil
	}
	if err := kube.ConfigMaps.Delete(ctx, p.kube, tombstone); err != nil {
		return err
	}
	p.forget(p.id)
	p.queue.Add(p.id) // the name may be declared again already
	return nil
}

// isReborn says that the name has gone to another database since the decision, as a leader that was frozen may find.
func (p *pass) isReborn(ctx context.Context) (bool, error) {
	stored, err := kube.ConfigMaps.Fresh(ctx, p.kube, p.id.Namespace, p.id.Accepted())
	if err != nil || stored == nil {
		return false, err
	}
	state, damaged := accept.Decode(p.id, stored.Data)
	return damaged == nil && state.Ledger.Destroying == nil && state.Birth.SystemID != p.state.Birth.SystemID, nil
}

// demolish says what it waits for, or nothing once all is gone. heal lets go of a cluster when both the StatefulSet
// and the Accepted ConfigMap are gone, and would write the record anew until then.
func (p *pass) demolish(ctx context.Context) (string, error) {
	if err := cmp.Or(remove(ctx, p, kube.StatefulSets, p.id.Name), remove(ctx, p, kube.ConfigMaps, p.id.Accepted())); err != nil {
		return "", err
	}
	pods, err := p.kube.KillPods(ctx, p.id)
	if err != nil {
		return "", err
	}
	claims, err := p.kube.FreshClaims(ctx, p.id)
	err = cmp.Or(err, p.removeClaims(ctx, claims), p.kube.RemoveScratch(ctx, p.id))
	switch {
	case err != nil:
		return "", err
	case len(pods) > 0:
		return "waiting for " + strings.Join(pods, ", ") + " to stop", nil
	case len(claims) > 0:
		return "deleting the claims", nil
	}
	volumes := p.kube.Volumes(p.id)
	for _, volume := range volumes {
		err = cmp.Or(err, p.kube.Disown(ctx, volume, accept.Unfreed(volume) == ""))
	}
	record := kube.ConfigMaps.Cached(p.kube, p.id.Namespace, p.id.Record())
	err = cmp.Or(err, kube.ConfigMaps.Delete(ctx, p.kube, record), p.removeObjects(ctx))
	if p.object != nil && objects.Owned(p.id, p.object) {
		err = cmp.Or(err, kube.Clusters.Delete(ctx, p.kube, p.object))
	}
	// A new life must not meet the old one in a cache.
	if len(volumes) > 0 || record != nil || len(p.kube.CachedClaims(p.id)) > 0 {
		return "freeing the volumes", err
	}
	return "", err
}

// removeClaims labels each volume first, since only the label leads to it afterwards.
func (p *pass) removeClaims(ctx context.Context, claims []*corev1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		if err := p.kube.Retain(ctx, p.id, claim); err != nil {
			return err
		}
		if err := kube.Claims.Delete(ctx, p.kube, claim); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes those of the objects that pgkeel made for the cluster.
func remove[T any](ctx context.Context, p *pass, kind kube.Kind[T], objectNames ...string) error {
	for _, name := range objectNames {
		object, err := kind.Own(ctx, p.kube, p.id, name)
		if _, clash := errors.AsType[kube.Clash](err); clash {
			continue
		}
		if err := cmp.Or(err, kind.Delete(ctx, p.kube, object)); err != nil {
			return err
		}
	}
	return nil
}
