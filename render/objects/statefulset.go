package objects

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Disks are a cluster's volumes as sync has settled them from the spec and from live facts.
type Disks struct {
	// Edition is the value of names.AnnotationStorage. Volumes of another edition are to be replaced.
	Edition int `json:"edition"`
	// Volumes are by names.DataVolume and names.WALVolume.
	Volumes map[string]Disk `json:"volumes"`
}

// Disk is what each instance has one of.
type Disk struct {
	// Class is pinned, so that a new default class changes nothing.
	Class Class `json:"class"`
	// Size is the spec's, or more where the volumes have grown beyond that.
	Size resource.Quantity `json:"size"`
}

// EditionOf reads the edition of a claim, its template or its volume. It is 0 for none.
func EditionOf(object metav1.Object) int {
	edition, _ := strconv.Atoi(object.GetAnnotations()[names.AnnotationStorage]) // none is 0
	return edition
}

// StatefulSet runs the instances. Given the live one, it keeps what is not sync's to change: the replicas, which
// are heal's, and the claim templates, which are immutable.
func (c Cluster) StatefulSet(live *appsv1.StatefulSet) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		ObjectMeta: meta(c.Cluster, c.Name),
		Spec: appsv1.StatefulSetSpec{
			Replicas:            c.Spec.Instances,
			ServiceName:         c.Headless(),
			Selector:            &metav1.LabelSelector{MatchLabels: c.selector()},
			PodManagementPolicy: appsv1.ParallelPodManagement,
			UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
				WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			},
			Template:             c.PodTemplate(),
			VolumeClaimTemplates: c.claimTemplates(),
		},
	}
	if live != nil {
		set.Spec.Replicas = live.Spec.Replicas
		set.Spec.VolumeClaimTemplates = live.Spec.VolumeClaimTemplates
	}
	return set
}

// Fits says whether the live StatefulSet has the claim templates that are wanted. If not, it must be made anew.
// It goes by what was asked for, or an admission webhook that edits the templates would have it made anew for ever.
func (c Cluster) Fits(live *appsv1.StatefulSet) bool {
	return slices.EqualFunc(c.claimTemplates(), live.Spec.VolumeClaimTemplates, func(want, is corev1.PersistentVolumeClaim) bool {
		return want.Annotations[names.AnnotationDigest] == is.Annotations[names.AnnotationDigest]
	})
}

func (c Cluster) claimTemplates() []corev1.PersistentVolumeClaim {
	var templates []corev1.PersistentVolumeClaim
	for _, name := range slices.Sorted(maps.Keys(c.Disks.Volumes)) {
		disk := c.Disks.Volumes[name]
		template := c.claim(name, disk.Size, c.Disks.Edition)
		template.Namespace = ""
		sum := sha256.Sum256(fmt.Appendln(nil, name, c.Disks.Edition, disk.Class.Name, disk.Size.Value()))
		template.Annotations[names.AnnotationDigest] = hex.EncodeToString(sum[:8])
		if disk.Class.Name != "" {
			template.Spec.StorageClassName = &disk.Class.Name
		}
		templates = append(templates, *template)
	}
	return templates
}

// ClaimFor asks for a retained volume, as the claim that it had before.
func (c Cluster) ClaimFor(name string, volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	claim := c.claim(name, *volume.Spec.Capacity.Storage(), EditionOf(volume))
	claim.Spec.VolumeName = volume.Name
	claim.Spec.StorageClassName = &volume.Spec.StorageClassName
	return claim
}

func (c Cluster) claim(name string, size resource.Quantity, edition int) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: meta(c.Cluster, name),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	claim.Annotations[names.AnnotationStorage] = strconv.Itoa(edition)
	return claim
}
