package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/accept"
	"github.com/pgkeel/pgkeel/sync/kube"
	"github.com/pgkeel/pgkeel/sync/status"
)

// pass is one look at one cluster.
type pass struct {
	*fleet
	memory *memory
	id     names.Cluster
	now    time.Time
	git    accept.Git

	state accept.State
	// object is the PostgresCluster and health is heal's report. Either may be nil.
	object *unstructured.Unstructured
	health *api.Health
	// live is nil until the cluster's objects have been read.
	live *live
	// scratch is the pod that verifies a backup, if one is expected and there.
	scratch *corev1.Pod
	// hold says why no instance may start.
	hold string
	// undecided says why a new spec could be neither accepted nor refused. The rest of the pass goes on without it.
	undecided error
}

// reconcile reads, decides, applies and reports.
func (f *fleet) reconcile(ctx context.Context, id names.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// The memory comes first, so that news from Git is either seen here or wakes this cluster again.
	p := &pass{fleet: f, id: id, memory: f.remember(id), now: time.Now()}
	p.git = *f.git.Load()
	if !slices.Contains(f.Bounds.Namespaces, id.Namespace) {
		p.turnAway()
		return nil
	}
	if err := p.read(ctx); err != nil {
		return p.reportBlind(err)
	}
	if wait := p.rightOfWay(); wait > 0 {
		f.queue.AddAfter(id, wait)
		return nil
	}
	if p.state.Ledger.Destroying != nil {
		return p.destroy(ctx)
	}
	retained := p.retainVolumes(ctx)
	if !p.memory.loaded {
		return cmp.Or(retained, p.setStatus(ctx, status.Report{Phase: api.Held, Message: "waiting for Git, to rule out an earlier life"}))
	}
	if !p.state.HasSpec() && p.git.Awaits(id) && !p.state.Applied(p.object) {
		return retained
	}
	if err := p.decide(ctx); err != nil {
		return p.reportBlind(err)
	}
	if over, err := p.isOver(ctx); err != nil {
		return err
	} else if over {
		f.forget(id)
		return retained
	}
	if p.memory.state = p.state; p.state.Ledger.Destroying != nil {
		return p.destroy(ctx)
	}
	applied := p.apply(ctx)
	if applied == nil {
		applied = p.verify(ctx)
	}
	return p.report(ctx, cmp.Or(applied, retained, p.undecided))
}

// rightOfWay is how long to leave the API server to a failover that has just begun. Its steps are not worth telling.
func (p *pass) rightOfWay() time.Duration {
	const failover = 500 * time.Millisecond
	if m := p.memory; p.health != nil && p.health.Term != m.term {
		if m.term != 0 {
			m.termSeen = p.now
		}
		m.term = p.health.Term
	}
	return p.memory.termSeen.Add(failover).Sub(p.now)
}

// turnAway reports on a cluster in a namespace that the installation does not serve.
func (p *pass) turnAway() {
	if p.git.Source == nil || p.git.Awaits(p.id) {
		return
	}
	if p.state = (accept.State{ID: p.id}); !p.state.Declared(p.git, nil) {
		p.forget(p.id)
		return
	}
	p.state.Propose(p.git, nil, p.Bounds)
	report := p.state.Report(nil, "", p.now)
	if p.git.Status != nil {
		// The cluster may well be running there. Nothing has resumed it, and no Operation may run again on its return.
		old := p.git.Status.Reports[p.id]
		report.Paused, report.Flags, report.LongPaused = old.Paused, old.Flags, old.LongPaused
		report.Operations, report.Verification, report.Growth, report.Rebound = old.Operations, old.Verification, old.Growth, old.Rebound
	}
	p.outbox.Publish(p.id, p.cleanReport(report), nil)
}

func (p *pass) read(ctx context.Context) error {
	if err := p.kube.Ready(p.id.Namespace); err != nil {
		return err
	}
	if err := p.load(ctx); err != nil {
		return err
	}
	p.state = p.memory.state
	p.object = kube.Clusters.Cached(p.kube, p.id.Namespace, p.id.Name)

	// A stale object must neither pause nor resume, nor be taken for absent and be written over.
	annotated := false
	if p.object != nil {
		_, annotated = p.object.GetAnnotations()[names.AnnotationPaused]
	}
	if _, known := p.state.Annotated(); p.object == nil || annotated != known {
		var err error
		if p.object, err = kube.Clusters.Fresh(ctx, p.kube, p.id.Namespace, p.id.Name); err != nil {
			return err
		}
	}
	if record := kube.ConfigMaps.Cached(p.kube, p.id.Namespace, p.id.Record()); record != nil {
		// A report that cannot be read counts as none, so that pauses still reach heal.
		var health api.Health
		if json.Unmarshal([]byte(record.Data[names.KeyHealth]), &health) == nil && health.Format == api.HealthFormat {
			p.health = &health
		}
	}
	return nil
}

// load fills the memory, once in a term.
func (p *pass) load(ctx context.Context) error {
	if p.memory.loaded {
		return nil
	}
	stored, err := kube.ConfigMaps.Own(ctx, p.kube, p.id, p.id.Accepted())
	if _, clash := errors.AsType[kube.Clash](err); err != nil && !clash { // a clash refuses the spec later
		return err
	}
	if tombstone := kube.ConfigMaps.Cached(p.kube, p.id.Namespace, p.id.Tombstone()); tombstone != nil && stored == nil {
		// The cache may still hold one that was just deleted.
		if stored, err = kube.ConfigMaps.Fresh(ctx, p.kube, p.id.Namespace, p.id.Tombstone()); err != nil {
			return err
		}
	}
	if stored != nil && objects.Owned(p.id, stored) {
		state, err := accept.Decode(p.id, stored.Data)
		if err != nil {
			return err
		}
		p.memory.state, p.memory.loaded = state, true
	} else if p.git.Status != nil {
		p.memory.state.Recall(p.git)
		p.memory.loaded = true
	}
	return nil
}

func (p *pass) decide(ctx context.Context) error {
	s := &p.state
	if annotate := s.UpdatePauses(p.git, p.object, p.now); annotate != nil && p.object != nil {
		if err := p.kube.Annotate(ctx, p.object, annotate.Reason); err != nil {
			return fmt.Errorf("annotation %s: %w", names.AnnotationPaused, err)
		}
	}
	s.HoldRollout(p.health, p.now)
	if proposal := s.Propose(p.git, p.object, p.Bounds); !s.Frozen(p.now) {
		s.Ledger.Agent = p.Agent
		if proposal != nil && s.IsNew(proposal) {
			p.undecided = p.consider(ctx, proposal)
		}
		if s.RollsOutOtherThan(p.memory.state) {
			s.EndHold(p.now)
		}
	}
	s.Ledger.Refused = p.clean(s.Ledger.Refused)
	if s.HasSpec() {
		storage := p.storage()
		if !s.OwesKeep(storage) {
			s.UpdateRequests(p.git, p.health, p.now)
		}
		s.UpdateBirth(p.git, p.health, storage)
		if s.Pause.ScopeAt(p.now) != api.ScopeAll {
			s.GrowDisks(p.health, storage)
		}
		s.UpdateDestruction(p.git, storage, p.now)
		p.undecided = cmp.Or(p.undecided, p.watchVerification(ctx))
	}
	s.Stamp(p.memory.state, p.now)
	return nil
}

// isOver says whether nothing is left to look after. Deleting the Accepted ConfigMap of an orphan is how a
// person tells pgkeel to let go of it.
func (p *pass) isOver(ctx context.Context) (bool, error) {
	if !p.state.HasSpec() {
		return !p.state.Declared(p.git, p.object), nil
	}
	if !p.state.Ledger.Orphaned {
		return false, nil
	}
	stored, err := kube.ConfigMaps.Own(ctx, p.kube, p.id, p.id.Accepted())
	return stored == nil, err
}
