package accept

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/status"
)

// UpdateBirth allows an empty database only on proof that the cluster had no earlier life. Once given, the
// permission lasts until the database exists, since the birth itself makes volumes.
func (s *State) UpdateBirth(git Git, health *api.Health, storage Storage) {
	known, destroyed := s.Birth.SystemID, s.Birth.Destroyed
	if health != nil {
		known = cmp.Or(known, health.SystemID)
	}
	if git.Status != nil {
		report := git.Status.Reports[s.ID]
		known, destroyed = cmp.Or(known, report.SystemID), slices.Concat(destroyed, report.Destroyed)
	}
	birth := api.Birth{SystemID: known, Destroyed: status.Ended(destroyed, known)}
	switch {
	case known != "":
		birth.Obstacle = "it has held data before, with system identifier " + known
	case s.Birth.Allowed && (len(storage.Claims) > 0 || len(storage.Volumes) == 0):
		birth.Allowed = true
	case len(storage.Claims) > 0 || len(storage.Volumes) > 0:
		birth.Obstacle = "volumes of an earlier life exist"
	case !git.Reachable:
		birth.Obstacle = "the status branch cannot be reached, so an earlier life cannot be ruled out"
	case git.Status.Unreadable[s.ID]:
		birth.Obstacle = status.File(s.ID) + " on the status branch is unreadable, so an earlier life cannot be ruled out"
	default:
		birth.Allowed = true
	}
	// Without either, it is not known which of the lives in a bucket were destroyed on purpose.
	birth.Bare = (birth.Allowed || known != "") && s.bare(health, storage)
	s.Birth = birth
}

// bare says that no volume can hold commits which a backup lacks. The claims that a return from the bucket fills
// do not count against it until an instance serves.
func (s *State) bare(health *api.Health, storage Storage) bool {
	if len(s.unclaimed(storage)) > 0 {
		return false
	}
	serves := health != nil && slices.ContainsFunc(health.Instances, func(i api.Instance) bool { return i.Role != "" })
	return s.Birth.Bare && !serves ||
		!slices.ContainsFunc(storage.Claims, func(claim *corev1.PersistentVolumeClaim) bool { return !s.isBlank(claim, health) })
}

// isBlank says that the claim has no volume, or that an agent has found no data on its instance's.
func (s *State) isBlank(claim *corev1.PersistentVolumeClaim, health *api.Health) bool {
	_, pod, _ := s.ID.ParseClaim(claim.Name)
	return claim.Spec.VolumeName == "" || s.isAnswered(health) && instanceOf(health, pod).Blank
}

// isAnswered rules out a report on the claims that there were before retained volumes were bound again.
func (s *State) isAnswered(health *api.Health) bool {
	return health != nil && s.Ledger.Replacing == nil && !health.Observed.Before(s.Ledger.SpecChanged)
}

// returns says that the cluster's data is to come back from its backups.
func (s *State) returns() bool { return s.Birth.Bare && s.Spec.Backup != nil }
