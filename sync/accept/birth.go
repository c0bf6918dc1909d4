package accept

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/sync/status"
)

// UpdateBirth allows an empty database only on proof that the cluster had no earlier life. Once given, the
// permission lasts until the database exists, since the birth itself makes volumes.
func (s *State) UpdateBirth(git Git, health *api.Health, storage Storage) {
	known := s.Birth.SystemID
	if health != nil {
		known = cmp.Or(known, health.SystemID)
	}
	if git.Status != nil {
		known = cmp.Or(known, git.Status.Reports[s.ID].SystemID)
	}
	switch {
	case known != "":
		s.Birth = api.Birth{SystemID: known, Obstacle: "it has held data before, with system identifier " + known}
	case s.Birth.Allowed && (len(storage.Claims) > 0 || len(storage.Volumes) == 0):
	case len(storage.Claims) > 0 || len(storage.Volumes) > 0:
		s.Birth = api.Birth{Obstacle: "volumes of an earlier life exist"}
	case !git.Reachable:
		s.Birth = api.Birth{Obstacle: "the status branch cannot be reached, so an earlier life cannot be ruled out"}
	case git.Status.Unreadable[s.ID]:
		s.Birth = api.Birth{Obstacle: status.File(s.ID) + " on the status branch is unreadable, so an earlier life cannot be ruled out"}
	default:
		s.Birth = api.Birth{Allowed: true}
	}
}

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
	if replacing := s.Ledger.Replacing; replacing != nil && slices.ContainsFunc(storage.Claims, isBound) {
		return Start{Replicas: replacing.Replicas}
	}
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for _, claim := range storage.Claims {
		if claim.DeletionTimestamp != nil {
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
	if len(claims)+len(rebind) == 0 && !s.Birth.Allowed {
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
	return ours && volume.Labels[names.LabelSuperseded] != "true" && volume.DeletionTimestamp == nil &&
		(ref == nil || ref.Namespace == s.ID.Namespace && ref.Name == name)
}
