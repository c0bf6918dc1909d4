package accept

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Start says how a missing StatefulSet may be created.
type Start struct {
	// Hold says why it may not.
	Hold string
	// Rebind are the retained volumes to claim first, by the name of the claim.
	Rebind   map[string]*corev1.PersistentVolume
	Replicas int32
}

// PlanStart makes sure that a new StatefulSet finds all the data there is, and leaves no running pod out.
func (s *State) PlanStart(health *api.Health, storage Storage, pods []string) Start {
	// A StatefulSet that was only being replaced goes on where it was, unless the claims have gone too.
	if r := s.Ledger.Replacing; r != nil && !r.Rebinding && slices.ContainsFunc(storage.Claims, isBound) {
		return Start{Replicas: r.Replicas}
	}
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for _, claim := range storage.Claims {
		if claim.DeletionTimestamp != nil || s.Displaces(claim) {
			return Start{Hold: "waiting for the deletion of claim " + claim.Name + " to finish"}
		}
		claims[claim.Name] = claim
	}
	rebind := map[string]*corev1.PersistentVolume{}
	for _, volume := range storage.Volumes {
		name := volume.Annotations[names.AnnotationClaim]
		switch claim := claims[name]; {
		case !s.mayRebind(volume), claim != nil && claim.Spec.VolumeName != "":
		case claim != nil:
			return Start{Hold: fmt.Sprintf("claim %s would get a new volume, but %s holds its data; delete the claim", name, volume.Name)}
		case rebind[name] != nil:
			return Start{Hold: fmt.Sprintf("volumes %s and %s both were claim %s; label the stale one %s=true",
				rebind[name].Name, volume.Name, name, names.LabelSuperseded)}
		default:
			rebind[name] = volume
		}
	}
	if len(claims)+len(rebind) == 0 && !s.Birth.Allowed && !s.returns() {
		return Start{Hold: "it has no volumes, and will not start empty: " + s.Birth.Obstacle}
	}
	inUse := slices.Concat(slices.Collect(maps.Keys(claims)), slices.Collect(maps.Keys(rebind)))
	if health != nil && (health.Phase == api.Hibernated || len(health.Instances) > 0) {
		// heal knows which claims were only left behind by scaling down.
		inUse = nil
		for _, instance := range health.Instances {
			if health.Phase != api.Hibernated {
				inUse = append(inUse, instance.Name)
			}
		}
	}
	start := Start{Rebind: rebind, Replicas: *s.Spec.Instances}
	for _, name := range slices.Concat(inUse, pods) {
		start.Replicas = max(start.Replicas, int32(names.Ordinal(name)+1))
	}
	return start
}

// mayRebind leaves out the volumes that were replaced, are being deleted, or have been given to another claim.
func (s *State) mayRebind(volume *corev1.PersistentVolume) bool {
	name, ref := volume.Annotations[names.AnnotationClaim], volume.Spec.ClaimRef
	_, _, ours := s.ID.ParseClaim(name)
	return ours && volume.Labels[names.LabelSuperseded] != "true" && volume.DeletionTimestamp == nil && !s.stoodIn(volume) &&
		(ref == nil || ref.Namespace == s.ID.Namespace && ref.Name == name)
}

// unclaimed are the retained volumes that may hold data, and that no claim is bound to.
func (s *State) unclaimed(storage Storage) []*corev1.PersistentVolume {
	return slices.DeleteFunc(slices.Clone(storage.Volumes), func(volume *corev1.PersistentVolume) bool {
		claim := storage.claim(volume.Annotations[names.AnnotationClaim])
		return !s.mayRebind(volume) || claim != nil && claim.Spec.VolumeName == volume.Name
	})
}

// StandIns are the blank claims that a StatefulSet has made in place of deleted ones, whose volumes are retained.
// There are none while any instance has data, since heal then fills the blank ones.
func (s *State) StandIns(replicas int32, health *api.Health, storage Storage) []types.UID {
	var standIns []types.UID
	unclaimed := s.unclaimed(storage)
	for ordinal := range int(replicas) {
		for _, template := range storage.Templates {
			claim := storage.claim(template.Name + "-" + s.ID.Pod(ordinal))
			if claim == nil || claim.DeletionTimestamp != nil || !s.isBlank(claim, health) {
				return nil
			}
			if slices.ContainsFunc(unclaimed, func(v *corev1.PersistentVolume) bool { return v.Annotations[names.AnnotationClaim] == claim.Name }) {
				standIns = append(standIns, claim.UID)
			}
		}
	}
	return standIns
}

// Displace decides that these claims make way for the retained volumes.
func (s *State) Displace(standIns []types.UID, storage Storage, now time.Time) {
	for _, volume := range storage.Volumes {
		if s.stoodIn(volume) {
			standIns = append(slices.Clip(standIns), volume.Spec.ClaimRef.UID)
		}
	}
	s.Ledger.StandIns, s.Ledger.Rebound = standIns, now.UTC().Truncate(time.Second)
}

// Displaces says that the claim is to make way for a retained volume.
func (s *State) Displaces(claim *corev1.PersistentVolumeClaim) bool {
	return slices.Contains(s.Ledger.StandIns, claim.UID)
}

func (s *State) stoodIn(volume *corev1.PersistentVolume) bool {
	return volume.Spec.ClaimRef != nil && slices.Contains(s.Ledger.StandIns, volume.Spec.ClaimRef.UID)
}

// Stranded are the ordinals that Kubernetes neglects while a volume is being added. Its controller fails on the
// first pod that lacks the volume, and never gets to those after it.
func (s *State) Stranded(replicas int32, storage Storage) []int {
	var ordinals []int
	blocked := false
	for ordinal := range int(replicas) {
		if blocked {
			ordinals = append(ordinals, ordinal)
		}
		claim := storage.claim(names.Claim(s.ID.Pod(ordinal)))
		blocked = blocked || len(storage.Templates) > 1 && claim != nil && !s.isCurrent(claim)
	}
	return ordinals
}
