package act

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/policy/names"
)

// trialName is that of the ephemeral container which tries the image.
func trialName(image string) string {
	sum := sha256.Sum256([]byte(image))
	return fmt.Sprintf("try-%x", sum[:5])
}

// trial says how the template's image has fared in the pod, and why if it has failed.
func trial(pod *corev1.Pod, template corev1.PodSpec) (decide.Trial, string) {
	own, wanted := slimPod(pod.Spec).Containers, slimPod(template).Containers
	if len(own) == 0 || len(wanted) == 0 {
		return "", ""
	}
	image := wanted[0].Image
	// A pod cannot pull with the Secrets of its successor.
	if image == own[0].Image || !slices.Equal(pod.Spec.ImagePullSecrets, template.ImagePullSecrets) {
		return "", ""
	}
	if !slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == trialName(image) }) {
		return decide.Untried, ""
	}
	for _, container := range pod.Status.EphemeralContainerStatuses {
		if container.Name != trialName(image) {
			continue
		}
		if ended := container.State.Terminated; ended != nil && ended.ExitCode == 0 {
			return "", ""
		}
		if why, stuck := containerFault(container); stuck {
			return decide.Trying, why
		}
	}
	return decide.Trying, ""
}

// try runs the new image beside the old, where it can see the data and not change it. That also pulls it.
func (k *keeper) try(ctx context.Context, seen *observation, name string) error {
	pod, wanted := seen.pods[name], slimPod(seen.statefulSet.Spec.Template.Spec).Containers[0]
	patch, err := json.Marshal(map[string]any{"spec": map[string]any{"ephemeralContainers": []corev1.EphemeralContainerCommon{{
		Name: trialName(wanted.Image), Image: wanted.Image, SecurityContext: wanted.SecurityContext,
		Command: []string{path.Join(names.BinDir, path.Base(names.ImageAgent)), "try"},
		VolumeMounts: []corev1.VolumeMount{
			{Name: names.BinVolume, MountPath: names.BinDir, ReadOnly: true}, {Name: names.DataVolume, MountPath: names.DataDir, ReadOnly: true},
		},
	}}}})
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager}
	pod, err = k.client.CoreV1().Pods(pod.Namespace).Patch(ctx, name, types.StrategicMergePatchType, patch, options, "ephemeralcontainers")
	if err == nil {
		k.answers.keep(pod)
	}
	return err
}
