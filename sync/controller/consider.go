package controller

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// refusal is a fault of a spec that only live facts show.
type refusal struct{ error }

// consider puts a new spec in force if Kubernetes can take it, and else leaves the last good one.
func (p *pass) consider(ctx context.Context, proposal *accept.Proposal) error {
	next := p.state
	next.Take(proposal)
	err := p.vet(ctx, &next)
	_, clash := errors.AsType[kube.Clash](err)
	_, refused := errors.AsType[refusal](err)
	switch {
	case err == nil:
		p.state = next
	case clash, refused, apierrors.IsInvalid(err), apierrors.IsForbidden(err):
		p.state.Ledger.Refused = proposal.Refusal(err.Error())
		p.queue.AddAfter(p.id, retryEvery)
	default:
		return err
	}
	return nil
}

// vet checks a state against what exists, and chooses the StorageClass of a new cluster.
func (p *pass) vet(ctx context.Context, next *accept.State) error {
	live, err := p.readLive(ctx)
	if err != nil {
		return err
	}
	if err := p.checkNames(ctx, next); err != nil {
		return err
	}
	if !p.state.HasSpec() {
		if next.Ledger.Class, err = objects.ChooseClass(next.Spec.Storage, p.kube.Classes()); err != nil {
			return refusal{err}
		}
	} else if next.Spec.Storage.Size.Cmp(p.state.Spec.Storage.Size) > 0 {
		if err := p.checkGrowth(next); err != nil {
			return err
		}
	}
	if live.statefulSet == nil {
		return nil
	}
	return kube.StatefulSets.Try(ctx, p.kube, next.Objects().StatefulSet(live.statefulSet), live.statefulSet)
}

// checkNames looks at the names that others will use for the cluster: a StatefulSet mounts any claim that has
// the right one.
func (p *pass) checkNames(ctx context.Context, next *accept.State) error {
	for ordinal := range int(*next.Spec.Instances) {
		if _, err := kube.Claims.Own(ctx, p.kube, p.id, names.Claim(p.id.Pod(ordinal))); err != nil {
			return err
		}
	}
	if p.state.HasSpec() {
		return nil
	}
	record, err := kube.ConfigMaps.Fresh(ctx, p.kube, p.id.Namespace, p.id.Record())
	if record != nil && record.Labels[names.LabelCluster] != p.id.Name {
		return kube.Clash{Kind: "ConfigMap", Name: record.Name}
	}
	return err
}

func (p *pass) checkGrowth(next *accept.State) error {
	for _, claim := range p.kube.CachedClaims(p.id) {
		if claim.Spec.StorageClassName == nil || claim.Spec.Resources.Requests.Storage().Cmp(next.Spec.Storage.Size) >= 0 {
			continue
		}
		class := p.kube.Class(*claim.Spec.StorageClassName)
		if class == nil || class.AllowVolumeExpansion == nil || !*class.AllowVolumeExpansion {
			return refusal{fmt.Errorf("spec.storage.size: StorageClass %s does not let volumes grow", *claim.Spec.StorageClassName)}
		}
	}
	return nil
}
