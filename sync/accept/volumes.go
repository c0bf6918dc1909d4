package accept

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
)

// provisionedBy is on each volume that a provisioner made, and so can delete.
const provisionedBy = "pv.kubernetes.io/provisioned-by"

// Storage is what exists of a cluster's data.
type Storage struct {
	Claims []*corev1.PersistentVolumeClaim
	// Volumes are those that carry the cluster's labels, bound or not.
	Volumes []*corev1.PersistentVolume
	// Templates are those of the StatefulSet, if there is one.
	Templates []corev1.PersistentVolumeClaim
	// Classes are all that there are.
	Classes []*storagev1.StorageClass
}

func (st Storage) claim(name string) *corev1.PersistentVolumeClaim {
	if i := slices.IndexFunc(st.Claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == name }); i >= 0 {
		return st.Claims[i]
	}
	return nil
}

func (st Storage) primaryClaim(health *api.Health) *corev1.PersistentVolumeClaim {
	if health == nil {
		return nil
	}
	return st.claim(names.Claim(health.Primary))
}

// Grows says whether Kubernetes lets the claim grow.
func (st Storage) Grows(claim *corev1.PersistentVolumeClaim) bool {
	return st.expands(objects.Class{Name: classOf(claim)})
}

func (st Storage) expands(class objects.Class) bool {
	return slices.ContainsFunc(append(slices.Clip(st.Classes), class.Rendered), func(c *storagev1.StorageClass) bool {
		return c != nil && c.Name == class.Name && c.AllowVolumeExpansion != nil && *c.AllowVolumeExpansion
	})
}

func classOf(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.StorageClassName == nil {
		return ""
	}
	return *claim.Spec.StorageClassName
}

func requested(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && claim.DeletionTimestamp == nil
}

func instanceOf(health *api.Health, pod string) api.Instance {
	if i := slices.IndexFunc(health.Instances, func(instance api.Instance) bool { return instance.Name == pod }); i >= 0 {
		return health.Instances[i]
	}
	return api.Instance{}
}

// KeepReason says why a volume must never be freed: it may hold what no other does.
func (s *State) KeepReason(volume *corev1.PersistentVolume, health *api.Health, storage Storage) string {
	name := volume.Annotations[names.AnnotationClaim]
	_, pod, _ := s.ID.ParseClaim(name)
	claim := storage.claim(name)
	// A promote need not name an instance that came back on a new volume, though the old one may hold the last commits.
	leavesOut := func(r api.Request) bool {
		return r.Action == api.Promote && (slices.Contains(r.PoweredOff, pod) || claim == nil || claim.Spec.VolumeName != volume.Name)
	}
	switch {
	case volume.Labels[names.LabelSuperseded] == "true":
	case slices.ContainsFunc(s.Requests, leavesOut):
		return "a promote went on without it"
	case health != nil && instanceOf(health, pod).Foreign && (claim == nil || claim.Spec.VolumeName == volume.Name),
		health != nil && health.Foreign[pod].After(volume.CreationTimestamp.Time):
		return "it held other data"
	}
	return ""
}

// OwesKeep says that a promote must stay among the requests for now: nothing else tells which volumes it leaves out.
func (s *State) OwesKeep(storage Storage) bool {
	return slices.ContainsFunc(storage.Volumes, func(volume *corev1.PersistentVolume) bool {
		return s.KeepReason(volume, nil, storage) != "" && volume.Annotations[names.AnnotationKeep] == ""
	})
}

// Discarded says whether a volume has been replaced, and the instances hold every commit without it: heal calls
// the cluster Ready, and the volume was blank or its instance has been filled since it got its new claim.
func (s *State) Discarded(volume *corev1.PersistentVolume, health *api.Health, storage Storage) bool {
	name := volume.Annotations[names.AnnotationClaim]
	_, pod, _ := s.ID.ParseClaim(name)
	claim := storage.claim(name)
	return volume.Status.Phase == corev1.VolumeReleased && claim != nil && isBound(claim) && claim.Spec.VolumeName != volume.Name &&
		health != nil && health.Phase == api.Ready && (s.stoodIn(volume) || instanceOf(health, pod).Repaired.After(claim.CreationTimestamp.Time))
}

// Unfreed says why a volume stays when it is no longer needed, or nothing if its provisioner is to delete it.
func Unfreed(volume *corev1.PersistentVolume) string {
	switch ref := volume.Spec.ClaimRef; {
	case volume.Annotations[names.AnnotationKeep] != "":
		return volume.Annotations[names.AnnotationKeep]
	case ref != nil && (ref.Namespace != volume.Labels[names.LabelNamespace] || ref.Name != volume.Annotations[names.AnnotationClaim]):
		return "it was given to claim " + ref.Namespace + "/" + ref.Name
	case volume.Annotations[provisionedBy] == "":
		return "no provisioner made it"
	}
	return ""
}

// StorageWarnings are those that heal cannot know of.
func (s *State) StorageWarnings(storage Storage) []string {
	const slow = " is NFS or the like: every commit waits for its fsync, and a file server that hangs stops the instance"
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(s.Ledger.Disks.Volumes)) {
		if class := s.Ledger.Disks.Volumes[name].Class; class.FileServer {
			warnings = append(warnings, "StorageClass "+class.Name+slow)
		}
	}
	classWarned := len(warnings) > 0
	for _, volume := range storage.Volumes {
		switch superseded := volume.Labels[names.LabelSuperseded] == "true"; {
		case superseded && Unfreed(volume) != "":
			warnings = append(warnings, fmt.Sprintf("volume %s is no longer used, and is yours to delete: %s", volume.Name, Unfreed(volume)))
		case superseded && volume.Status.Phase == corev1.VolumeFailed:
			warnings = append(warnings, fmt.Sprintf("volume %s is no longer used, and its provisioner failed to delete it", volume.Name))
		case !superseded && !classWarned && volume.Spec.NFS != nil:
			warnings = append(warnings, "volume "+volume.Name+slow)
		}
	}
	return slices.Compact(warnings)
}
