package objects

import (
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

var shop = Cluster{Cluster: names.Cluster{Namespace: "prod", Name: "shop"}, Spec: api.Spec{}.WithDefaults()}

func TestWhatNeedsNoRestartLeavesTheStatefulSetAlone(t *testing.T) {
	changed := shop
	changed.Spec.Instances, changed.Spec.FailureTimeout = new(int32(5)), &metav1.Duration{Duration: time.Minute}
	changed.Spec.Postgres.Parameters, changed.Spec.Storage.Size = map[string]api.Value{"jit": "off"}, resource.MustParse("9Gi")
	changed.Spec.Postgres.HBA, changed.Spec.WhenRemoved = map[string]string{"a": "host all all all reject"}, api.FateDestroy
	if live := shop.StatefulSet(nil); !reflect.DeepEqual(changed.StatefulSet(live), live) {
		t.Error("it changed")
	}
}

func TestClassesAlwaysBindLate(t *testing.T) {
	existing := []*storagev1.StorageClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "late"}, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)},
		{ObjectMeta: metav1.ObjectMeta{Name: "early"}, Provisioner: "disks", MountOptions: []string{"noatime"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "static"}, Provisioner: staticProvisioner},
	}
	if class, err := ChooseClass(api.Storage{Class: "late"}, existing); err != nil || class != (Class{Name: "late"}) {
		t.Errorf("got %+v, %v", class, err)
	}
	class, err := ChooseClass(api.Storage{Class: "early"}, existing)
	if twin := class.Rendered; err != nil || *twin.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer ||
		*twin.ReclaimPolicy != corev1.PersistentVolumeReclaimRetain || twin.Provisioner != "disks" || len(twin.MountOptions) != 1 {
		t.Errorf("got %+v, %v", twin, err)
	}
	for name, want := range map[string]string{"static": "static volumes", "none": "no StorageClass none", "": "no default"} {
		if _, err := ChooseClass(api.Storage{Class: name}, existing); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("class %q: got %v", name, err)
		}
	}
}

func TestFileServersAreToldFromDisks(t *testing.T) {
	for provisioner, want := range map[string]bool{
		"nfs.csi.k8s.io": true, "efs.csi.aws.com": true, "file.csi.azure.com": true, "filestore.csi.storage.gke.io": true, "rook-ceph.cephfs.csi.ceph.com": true,
		"ebs.csi.aws.com": false, "disk.csi.azure.com": false, "rbd.csi.ceph.com": false, "zfs.csi.openebs.io": false,
	} {
		if class, err := ChooseClass(api.Storage{Provisioner: provisioner}, nil); err != nil || class.FileServer != want {
			t.Errorf("%s: got %+v, %v", provisioner, class, err)
		}
	}
}

func TestOnlyOtherWishesReplaceTheStatefulSet(t *testing.T) {
	with := func(edition int, size string) Cluster {
		c := shop
		c.Disks = Disks{Edition: edition, Volumes: map[string]Disk{names.DataVolume: {Size: resource.MustParse(size)}}}
		return c
	}
	live := with(1, "1Gi").StatefulSet(nil)
	live.Spec.VolumeClaimTemplates[0].Spec.StorageClassName = new("by-a-webhook")
	if !with(1, "1024Mi").Fits(live) || with(1, "2Gi").Fits(live) || with(2, "1Gi").Fits(live) {
		t.Error("it misjudges")
	}
}
