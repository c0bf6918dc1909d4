package lab_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (f fixture) fullDiskGrows(t *testing.T) {
	write := func(megabytes string) error {
		_, err := f.try(t, "exec", "db-0", "--", "sh", "-c", "fallocate -l "+megabytes+"M /data/probe; s=$?; rm -f /data/probe; exit $s")
		return err
	}
	mustBeFull := func(megabytes string) {
		t.Helper()
		if err := write(megabytes); err == nil || !strings.Contains(err.Error(), "No space left") {
			t.Fatalf("writing %s MB: got %v, want a full disk", megabytes, err)
		}
	}
	disk := f.disk(t, "data-db-0")
	mustBeFull("400")
	must(t, disk.Fill())
	mustBeFull("1")

	f.kubectl(t, "patch", "pvc", "data-db-0", "-p", `{"spec": {"resources": {"requests": {"storage": "1Gi"}}}}`)
	f.kubectl(t, "wait", "pvc/data-db-0", "--for=jsonpath={.status.capacity.storage}=1Gi", "--timeout=2m")
	must(t, write("500"))

	must(t, disk.Fill())
	mustBeFull("1")
	must(t, disk.Unfill())
	must(t, write("700"))
}

func (f fixture) frozenDisk(t *testing.T) {
	disk := f.disk(t, "data-db-0")
	conn := f.connect(t)
	must(t, disk.Freeze())
	mustHang(t, conn, "insert into rows values (2)")
	must(t, disk.Thaw())
	f.sql(t, "insert into rows values (3)")
}

func (f fixture) reclaim(t *testing.T) {
	_, err := f.Client.CoreV1().PersistentVolumeClaims(namespace).Create(t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "spare"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	// No pod wants this claim, so it binds only if the default class is Immediate.
	disk := f.disk(t, "spare")
	volume := "pv/" + f.kubectl(t, "get", "pvc", "spare", "-o", "jsonpath={.spec.volumeName}")
	file := filepath.Join(disk.Path(), "precious")
	must(t, os.WriteFile(file, nil, 0o600))

	f.kubectl(t, "patch", volume, "-p", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
	f.kubectl(t, "delete", "pvc", "spare")
	f.kubectl(t, "wait", volume, "--for=jsonpath={.status.phase}=Released", "--timeout=2m")
	must(t, os.WriteFile(file, []byte("still here"), 0o600))

	must(t, disk.Fail())
	if _, err := os.ReadFile(file); !errors.Is(err, syscall.EIO) {
		t.Errorf("reading from a failed disk: %v", err)
	}

	f.kubectl(t, "patch", volume, "-p", `{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}`)
	f.kubectl(t, "wait", volume, "--for=delete", "--timeout=2m")
	if _, err := os.Stat(disk.Path()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the disk of a deleted volume: %v", err)
	}
}
