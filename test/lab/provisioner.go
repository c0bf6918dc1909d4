package lab

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Provisioner is the name by which a StorageClass asks for the lab's disks.
const Provisioner = "lab.pgkeel.dev/xfs"

// Kubernetes' contract with external provisioners.
const (
	annotationProvisioner   = "volume.kubernetes.io/storage-provisioner"
	annotationSelectedNode  = "volume.kubernetes.io/selected-node"
	annotationProvisionedBy = "pv.kubernetes.io/provisioned-by"
)

// There are several workers, because growing a frozen disk holds one until the thaw.
const provisionerWorkers = 8

type provisioner struct {
	*Lab
	mu   sync.Mutex
	turn int // counts the volumes that the provisioner placed itself
}

// runProvisioner creates, grows and deletes volumes, until it is killed.
func (l *Lab) runProvisioner(ctx context.Context) error {
	if err := l.connect(); err != nil {
		return err
	}
	p := &provisioner{Lab: l}
	p.watch(ctx, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, p.syncClaim)
	p.watch(ctx, "persistentvolumes", &corev1.PersistentVolume{}, p.syncVolume)
	<-ctx.Done()
	return nil
}

// watch calls handle for each object that changes, and again until it succeeds.
func (p *provisioner) watch(ctx context.Context, plural string, kind runtime.Object, handle func(context.Context, cache.ObjectName) error) {
	queue := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, 2*time.Second))
	enqueue := func(object any) { queue.Add(cache.MetaObjectToName(object.(metav1.Object))) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(p.Client.CoreV1().RESTClient(), plural, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }},
	})
	go informer.RunWithContext(ctx)
	for range provisionerWorkers {
		go func() {
			for name, stop := queue.Get(); !stop; name, stop = queue.Get() {
				if err := handle(ctx, name); err != nil {
					slog.Error("will retry", plural, name.String(), "error", err)
					queue.AddRateLimited(name)
				} else {
					queue.Forget(name)
				}
				queue.Done(name)
			}
		}()
	}
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (p *provisioner) syncClaim(ctx context.Context, name cache.ObjectName) error {
	claim, err := p.Client.CoreV1().PersistentVolumeClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return ignoreNotFound(err)
	case claim.DeletionTimestamp != nil:
		return nil
	case claim.Spec.VolumeName == "" && claim.Annotations[annotationProvisioner] == Provisioner:
		return p.provision(ctx, claim)
	case claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0:
		return p.grow(ctx, claim)
	}
	return nil
}

func (p *provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if mode := claim.Spec.VolumeMode; claim.Spec.StorageClassName == nil || (mode != nil && *mode == corev1.PersistentVolumeBlock) {
		return errors.New("the lab provisions only file systems, for claims that name a class")
	}
	class, err := p.Client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// Success also means that an earlier attempt did the work.
	name := "pvc-" + string(claim.UID)
	if _, err := p.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	node := claim.Annotations[annotationSelectedNode]
	if node == "" {
		if *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer {
			return nil
		}
		if node, err = p.pickNode(ctx); err != nil {
			return err
		}
	}
	if p.Node(node) == nil {
		return fmt.Errorf("the lab has no node %q", node)
	}
	disk := &Disk{p.path("volumes", node, name)}
	size := max(claim.Spec.Resources.Requests.Storage().Value(), minDiskSize)
	if err := disk.create(ctx, size); err != nil {
		return err
	}
	_, err = p.Client.CoreV1().PersistentVolumes().Create(ctx, newVolume(name, node, disk, size, claim, class), metav1.CreateOptions{})
	return err
}

// pickNode takes the usable nodes in turn, knowing nothing of the pod that will want the volume.
func (p *provisioner) pickNode(ctx context.Context) (string, error) {
	list, err := p.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	nodes := slices.DeleteFunc(list.Items, func(n corev1.Node) bool { return n.Spec.Unschedulable || !isReady(&n) })
	if len(nodes) == 0 {
		return "", errors.New("no node is ready")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	node := nodes[p.turn%len(nodes)].Name
	p.turn++
	return node, nil
}

// localVolume describes a disk on a node, for any claim of the class.
func localVolume(name, node, class string, disk *Disk, size int64) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName:       class,
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: disk.Path()}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
				}}},
			}},
		},
	}
}

func newVolume(name, node string, disk *Disk, size int64, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.PersistentVolume {
	volume := localVolume(name, node, class.Name, disk, size)
	volume.Annotations = map[string]string{annotationProvisionedBy: Provisioner}
	volume.Spec.AccessModes, volume.Spec.PersistentVolumeReclaimPolicy = claim.Spec.AccessModes, *class.ReclaimPolicy
	volume.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
	return volume
}

func (p *provisioner) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	volumes := p.Client.CoreV1().PersistentVolumes()
	volume, err := volumes.Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil || volume.Annotations[annotationProvisionedBy] != Provisioner {
		return err
	}
	disk, err := p.diskOf(volume)
	if err != nil {
		return err
	}
	if wanted := claim.Spec.Resources.Requests.Storage(); wanted.Cmp(*volume.Spec.Capacity.Storage()) > 0 {
		if err := disk.grow(ctx, wanted.Value()); err != nil {
			return err
		}
		volume.Spec.Capacity[corev1.ResourceStorage] = *wanted
		if _, err := volumes.Update(ctx, volume, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	claim.Status.Capacity = volume.Spec.Capacity
	_, err = p.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

// syncVolume reads the volume afresh, because its policy may just have become Retain.
func (p *provisioner) syncVolume(ctx context.Context, name cache.ObjectName) error {
	volumes := p.Client.CoreV1().PersistentVolumes()
	volume, err := volumes.Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	if volume.Annotations[annotationProvisionedBy] != Provisioner || volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	disk, err := p.diskOf(volume)
	if err != nil {
		return err
	}
	if err := disk.remove(); err != nil {
		return err
	}
	return ignoreNotFound(volumes.Delete(ctx, volume.Name, metav1.DeleteOptions{}))
}
