package controller

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pgkeel/pgkeel/policy/names"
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
		p.state.Refuse(proposal, err.Error())
		p.queue.AddAfter(p.id, retryEvery)
	default:
		return err
	}
	return nil
}

// vet checks a state against what exists, and settles its volumes.
func (p *pass) vet(ctx context.Context, next *accept.State) error {
	if err := p.vetSecrets(next); err != nil {
		return err
	}
	live, err := p.readLive(ctx)
	if err != nil {
		return err
	}
	if err := p.checkNames(ctx, next); err != nil {
		return err
	}
	if err := next.PlanDisks(&p.state, p.health, p.storage()); err != nil {
		return refusal{err}
	}
	switch cluster, set := next.Objects(), live.statefulSet; {
	case set != nil && cluster.Fits(set):
		return kube.StatefulSets.Try(ctx, p.kube, cluster.StatefulSet(set), set)
	case p.state.HasSpec() || next.Spec.Affinity != nil:
		return kube.StatefulSets.TryCreate(ctx, p.kube, cluster.StatefulSet(nil))
	}
	return nil
}

// checkNames looks at the names that others will use for the cluster: a StatefulSet mounts any claim that has
// the right one.
func (p *pass) checkNames(ctx context.Context, next *accept.State) error {
	for ordinal := range int(*next.Spec.Instances) {
		for volume := range next.Spec.Storage.Volumes() {
			if _, err := kube.Claims.Own(ctx, p.kube, p.id, volume+"-"+p.id.Pod(ordinal)); err != nil {
				return err
			}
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
