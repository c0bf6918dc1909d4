package objects

import (
	"encoding/json"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// labelVerifies is on the scratch pod in place of names.LabelCluster, by which all that looks for instances selects.
const labelVerifies = "pgkeel.dev/verifies"

// ScratchPod is the name of the pod that verifies a backup.
func ScratchPod(id names.Cluster) string { return id.Name + "-verify" }

// ScratchClaim is the name that Kubernetes gives the claim of that pod.
func ScratchClaim(id names.Cluster) string { return ScratchPod(id) + "-" + names.DataVolume }

// Scratch is the pod that restores the latest backup of a life and checks it. It runs where an instance may, with
// the same image and cloud identity, but it takes no instance's place and holds no certificate.
// Class is that of the data, or nil.
func (c Cluster) Scratch(life string, class *storagev1.StorageClass) *corev1.Pod {
	template := c.PodTemplate()
	pod := &corev1.Pod{ObjectMeta: c.scratchMeta(), Spec: template.Spec}
	pod.Namespace, pod.Name = c.Namespace, ScratchPod(c.Cluster)
	maps.Copy(pod.Labels, c.Spec.Labels) // none is under pgkeel.dev/
	maps.Copy(pod.Annotations, c.Spec.Annotations)

	spec := &pod.Spec
	spec.RestartPolicy, spec.PriorityClassName, spec.TopologySpreadConstraints = corev1.RestartPolicyNever, "", nil
	spec.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	unwanted := func(name string) bool { return name == "tls" || name == names.WALVolume }
	spec.Volumes = append(slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return unwanted(v.Name) }), c.scratchVolume(class))

	container := &spec.Containers[0]
	container.Name, container.Ports, container.ReadinessProbe = "verify", nil, nil
	container.Command = []string{path.Join(names.BinDir, path.Base(names.ImageArchiver)), "verify", names.DataDir}
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return unwanted(m.Name) })
	container.Env = append(container.Env, variable(names.EnvLife, api.Variable{Value: life}),
		jsonVariable(names.EnvStore, c.Spec.Backup.Store), jsonVariable(names.EnvParameters, c.Spec.Postgres.Settings()))
	return pod
}

func jsonVariable(name string, value any) corev1.EnvVar {
	text, _ := json.Marshal(value) // plain data
	return variable(name, api.Variable{Value: string(text)})
}

func (c Cluster) scratchMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Labels:      map[string]string{labelVerifies: c.Name},
		Annotations: map[string]string{names.AnnotationOwner: c.String()},
	}
}

// scratchVolume has room for all of an instance's volumes. Where those are static it is on the node's disk: a
// static volume would never be freed, and the spare one is for rebuilds.
func (c Cluster) scratchVolume(class *storagev1.StorageClass) corev1.Volume {
	var size resource.Quantity
	for _, disk := range c.Disks.Volumes {
		size.Add(disk.Size)
	}
	volume := corev1.Volume{Name: names.DataVolume}
	if class == nil || class.Provisioner == staticProvisioner {
		volume.EmptyDir = &corev1.EmptyDirVolumeSource{SizeLimit: &size}
		return volume
	}
	claim := &corev1.PersistentVolumeClaimTemplate{ObjectMeta: c.scratchMeta(), Spec: c.claim("", size, 0).Spec}
	claim.Spec.StorageClassName = &class.Name
	volume.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: claim}
	return volume
}
