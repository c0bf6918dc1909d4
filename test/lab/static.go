package lab

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StaticVolume is a local volume that an administrator makes by hand. The provisioner neither grows nor deletes it.
type StaticVolume struct {
	Name, Node, Class string
	Size              int64
}

func (l *Lab) staticDisk(v StaticVolume) *Disk { return &Disk{l.path("volumes", v.Node, v.Name)} }

// Format makes and mounts the volume's disk.
func (l *Lab) Format(ctx context.Context, v StaticVolume) (*Disk, error) {
	disk := l.staticDisk(v)
	return disk, disk.create(ctx, max(v.Size, minDiskSize))
}

// Offer tells Kubernetes of the volume. No pod can mount it before Format.
func (l *Lab) Offer(ctx context.Context, v StaticVolume) error {
	_, err := l.Client.CoreV1().PersistentVolumes().Create(ctx, localVolume(v.Name, v.Node, v.Class, l.staticDisk(v), v.Size), metav1.CreateOptions{})
	return err
}

// Withdraw undoes Format and Offer.
func (l *Lab) Withdraw(ctx context.Context, v StaticVolume) error {
	if err := ignoreNotFound(l.Client.CoreV1().PersistentVolumes().Delete(ctx, v.Name, metav1.DeleteOptions{})); err != nil {
		return err
	}
	return l.staticDisk(v).remove()
}
