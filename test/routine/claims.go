package routine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

// volume is a bound claim with what is behind it.
type volume struct {
	claim, name, class, node string
	size                     int64
	disk                     *lab.Disk
	static                   bool
}

func claimOf(kind string, pod rig.Pod) string { return kind + "-" + pod.Name }

func bytesIn(size string) int64 { return new(resource.MustParse(size)).Value() }

func (s *scene) readVolume(ctx context.Context, claim string) (volume, error) {
	c, err := s.Rig.Kube.CoreV1().PersistentVolumeClaims(rig.Namespace).Get(ctx, claim, metav1.GetOptions{})
	if err != nil {
		return volume{}, err
	}
	disk, err := s.Rig.Lab.Disk(ctx, rig.Namespace, claim)
	if err != nil {
		return volume{}, err
	}
	v, err := s.Rig.Kube.CoreV1().PersistentVolumes().Get(ctx, c.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return volume{}, err
	}
	return volume{
		claim: claim, name: v.Name, class: v.Spec.StorageClassName, size: c.Status.Capacity.Storage().Value(), disk: disk,
		node:   v.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0],
		static: v.Annotations["pv.kubernetes.io/provisioned-by"] == "",
	}, nil
}

func (s *scene) volume(kind string, pod rig.Pod) (v volume) {
	s.Do(func() (err error) {
		v, err = s.readVolume(s.Ctx, claimOf(kind, pod))
		return err
	})
	return v
}

// volumes lists those of all the cluster's claims, in the order of the claims' names.
func (s *scene) volumes() (all []volume) {
	s.Do(func() error {
		claims, err := s.Rig.Kube.CoreV1().PersistentVolumeClaims(rig.Namespace).List(s.Ctx,
			metav1.ListOptions{LabelSelector: names.LabelCluster + "=" + s.Cluster.Name})
		if err != nil {
			return err
		}
		for _, claim := range claims.Items {
			if claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil {
				v, failure := s.readVolume(s.Ctx, claim.Name)
				all, err = append(all, v), errors.Join(err, failure)
			}
		}
		return err
	})
	return all
}

func (s *scene) expectSameVolumes(before []volume) {
	after := s.volumes()
	s.expect(slices.EqualFunc(before, after, func(a, b volume) bool { return a.name == b.name }), "the volumes went from %v to %v", before, after)
}

// awaitReplaced waits until the claim of that volume is bound to another, which it returns.
func (s *scene) awaitReplaced(old volume) (v volume) {
	s.Await(old.claim+" to get a new volume", func(ctx context.Context) (err error) {
		if v, err = s.readVolume(ctx, old.claim); err != nil {
			return err
		}
		return unless(v.name != old.name, "it still has %s", old.name)
	})
	return v
}

// awaitFreed waits until the volumes are gone from Kubernetes and from their nodes. Static ones are nobody's to free.
func (s *scene) awaitFreed(volumes ...volume) {
	for _, v := range volumes {
		if v.static {
			continue
		}
		s.Await("the old volume of "+v.claim+" to be freed", func(ctx context.Context) error {
			if _, err := s.Rig.Kube.CoreV1().PersistentVolumes().Get(ctx, v.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(fmt.Errorf("%s is still there", v.name), err)
			}
			_, err := os.Stat(v.disk.Path())
			return unless(errors.Is(err, fs.ErrNotExist), "the disk of %s is still there", v.name)
		})
	}
}

// awaitSize waits until every instance's volume of that kind has that size, to Kubernetes and to its agent.
func (s *scene) awaitSize(kind, size string) {
	const journal = 80 << 20 // what XFS keeps for itself
	want := bytesIn(size)
	for _, pod := range s.Pods() {
		s.Await(claimOf(kind, pod)+" to have "+size, func(ctx context.Context) error {
			v, err := s.readVolume(ctx, claimOf(kind, pod))
			return errors.Join(err, unless(v.size == want, "it has %d bytes", v.size))
		})
	}
	s.AwaitHealth("to report "+kind+" volumes of "+size, func(h api.Health) bool {
		return !slices.ContainsFunc(h.Instances, func(i api.Instance) bool { return i.Volumes[kind].Size < want-journal })
	})
}

// fill takes space on every instance's volume of that kind, as the same writes would.
func (s *scene) fill(kind string, percent int) {
	for _, pod := range s.Pods() {
		v := s.volume(kind, pod)
		s.Do(func() error { return v.disk.FillTo(percent) })
	}
}

// class makes a StorageClass that binds late, and returns its name.
func (s *scene) class(suffix, provisioner string) string {
	name := s.Cluster.Name + "-" + suffix
	s.OnLift(func() { s.Kubectl("delete", "storageclass", name, "--ignore-not-found") })
	s.apply(fmt.Sprintf(`apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: %s}
provisioner: %s
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
`, name, provisioner))
	return name
}
