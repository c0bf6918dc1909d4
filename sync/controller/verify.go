package controller

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
)

// scratchEvery is how often a scratch pod is looked at. Pods send no event.
const scratchEvery = 2 * time.Second

// watchVerification is the part of deciding that concerns backup.verify.
func (p *pass) watchVerification(ctx context.Context) (err error) {
	stage := p.state.Ledger.Verifier.Stage
	if stage != accept.Idle {
		p.scratch, err = p.kube.Scratch(ctx, p.id)
	}
	switch _, clash := errors.AsType[kube.Clash](err); {
	case clash && stage == accept.Running:
		p.state.EndVerification(false, err.Error(), p.now)
	case err != nil && !clash:
		return err
	default:
		p.state.UpdateVerifier(p.scratch, p.health, p.now)
	}
	return nil
}

// verify gives a verification its pod, and takes that away once the result is stored.
func (p *pass) verify(ctx context.Context) error {
	stage := p.state.Ledger.Verifier.Stage
	if stage == accept.Idle {
		return nil
	}
	p.queue.AddAfter(p.id, scratchEvery)
	switch {
	case stage == accept.Clearing, p.scratch != nil && p.scratch.DeletionTimestamp != nil:
		return p.kube.RemoveScratch(ctx, p.id)
	case p.scratch != nil:
		return p.kube.ExpendScratch(ctx, p.id)
	}
	class := p.kube.Class(p.state.Ledger.Disks.Volumes[names.DataVolume].Class.Name)
	err := p.kube.CreatePod(ctx, p.state.Objects().Scratch(p.state.Ledger.Verifier.Life, class))
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		p.state.EndVerification(false, err.Error(), p.now)
		p.memory.state = p.state
		return nil
	}
	return err
}
