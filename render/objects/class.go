package objects

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
	staticProvisioner      = "kubernetes.io/no-provisioner"
)

// Class is the StorageClass of a cluster's claims.
type Class struct {
	Name string `json:"name"`
	// Rendered is set where the class is one that pgkeel makes.
	Rendered *storagev1.StorageClass `json:"rendered,omitempty"`
	// FileServer says that its volumes are NFS or the like, and no block devices.
	FileServer bool `json:"fileServer,omitempty"`
}

var fileServers = regexp.MustCompile(`(?i)nfs|\befs\b|cephfs|gluster|\bsmb\b|\bcifs\b|\bfile(store)?\b|juicefs|ontap-nas`)

func isFileServer(class *storagev1.StorageClass) bool {
	hints := []string{class.Provisioner, class.Parameters["backendType"], class.Parameters["protocol"], class.Parameters["csi.storage.k8s.io/fstype"]}
	return slices.ContainsFunc(append(hints, class.MountOptions...), fileServers.MatchString)
}

// ChooseClass finds or renders a class that binds late, so that a volume is made where its pod can run.
func ChooseClass(storage api.Storage, existing []*storagev1.StorageClass) (Class, error) {
	if storage.Provisioner != "" {
		return twin(&storagev1.StorageClass{
			Provisioner: storage.Provisioner, Parameters: storage.Parameters, AllowVolumeExpansion: new(true),
		})
	}
	candidates := slices.DeleteFunc(slices.Clone(existing), func(class *storagev1.StorageClass) bool {
		if storage.Class != "" {
			return class.Name != storage.Class
		}
		return class.Annotations[defaultClassAnnotation] != "true"
	})
	switch {
	case len(candidates) == 0 && storage.Class != "":
		return Class{}, fmt.Errorf("there is no StorageClass %s", storage.Class)
	case len(candidates) == 0:
		return Class{}, errors.New("is required, because there is no default StorageClass")
	}
	// Of several defaults, Kubernetes takes the newest.
	base := slices.MaxFunc(candidates, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	switch {
	case base.VolumeBindingMode != nil && *base.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer:
		return Class{Name: base.Name, FileServer: isFileServer(base)}, nil
	case base.Provisioner == staticProvisioner:
		return Class{}, fmt.Errorf("%s has static volumes, so it must be WaitForFirstConsumer itself", base.Name)
	}
	return twin(base)
}

// twin is named after its content, because a class is immutable. Clusters that want the same share one.
func twin(base *storagev1.StorageClass) (Class, error) {
	class := &storagev1.StorageClass{
		TypeMeta:             metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"},
		Provisioner:          base.Provisioner,
		Parameters:           base.Parameters,
		MountOptions:         base.MountOptions,
		AllowedTopologies:    base.AllowedTopologies,
		AllowVolumeExpansion: base.AllowVolumeExpansion,
		ReclaimPolicy:        new(corev1.PersistentVolumeReclaimRetain),
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	content, err := json.Marshal(class)
	if err != nil {
		return Class{}, err
	}
	sum := sha256.Sum256(content)
	class.Name = "pgkeel-" + hex.EncodeToString(sum[:5])
	class.Labels = map[string]string{"app.kubernetes.io/managed-by": "pgkeel"}
	return Class{Name: class.Name, Rendered: class, FileServer: isFileServer(class)}, nil
}
