package act

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/policy/names"
)

// storagePatience is how long a pod may wait before its events are searched for a fault of storage.
const storagePatience = 10 * time.Second

// describe is a pod as package decide sees it.
func (k *keeper) describe(pod *corev1.Pod, set *appsv1.StatefulSet) decide.Pod {
	p := decide.Pod{
		Name: pod.Name, Node: pod.Spec.NodeName, Role: pod.Labels[names.LabelRole], Terminating: pod.DeletionTimestamp != nil,
		Created: pod.CreationTimestamp.Time, Unready: pod.CreationTimestamp.Time, Report: k.agents.report(pod.Name),
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			p.Ready, p.Unready = condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
	}
	if p.Ready {
		p.Unready = time.Time{}
	}
	p.Waiting, p.Stuck = waiting(pod)
	if fault := k.storageFaults[pod.UID]; fault != "" && pod.Status.Phase == corev1.PodPending {
		p.Waiting, p.Stuck = fault, true
	}
	if node := lookup[corev1.Node](k.cache.nodes, "", p.Node); node != nil {
		state := stateOf(node)
		p.Cordoned, p.NodeLost = state.cordoned, !state.lost.IsZero()
		if !p.Ready && state.lost.After(p.Unready) {
			p.Unready = state.lost
		}
	}
	claim := k.claim(names.Claim(pod.Name))
	if claim != nil && claim.Spec.VolumeName != "" {
		p.Claimed = claim.CreationTimestamp.Time
	}
	// The order of a move depends on both, so neither is told before the StatefulSet's controller has caught up.
	if set == nil || set.DeletionTimestamp != nil || set.Status.ObservedGeneration != set.Generation || set.Status.UpdateRevision == "" {
		return p
	}
	p.Outdated = pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision
	p.Trial, p.TrialFault = trial(pod, set.Spec.Template.Spec)
	for _, template := range set.Spec.VolumeClaimTemplates {
		if template.Name == names.DataVolume && claim != nil {
			p.Misplaced = claim.Annotations[names.AnnotationStorage] != template.Annotations[names.AnnotationStorage]
		}
	}
	return p
}

func (k *keeper) claim(name string) *corev1.PersistentVolumeClaim {
	return lookup[corev1.PersistentVolumeClaim](k.cache.namespaces[k.cluster.Namespace].claims, k.cluster.Namespace, name)
}

// claims are those of the pod's that exist, the data claim last.
func (k *keeper) claims(pod string) []*corev1.PersistentVolumeClaim {
	claims := []*corev1.PersistentVolumeClaim{k.claim(names.WALClaim(pod)), k.claim(names.Claim(pod))}
	return slices.DeleteFunc(claims, func(c *corev1.PersistentVolumeClaim) bool { return c == nil })
}

type nodeState struct {
	cordoned bool
	lost     time.Time // since when it has not been Ready
}

func stateOf(node *corev1.Node) nodeState {
	state := nodeState{cordoned: node.Spec.Unschedulable}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			state.lost = condition.LastTransitionTime.UTC()
		}
	}
	return state
}

// waiting says why a pod does not run, in words that stay the same while the cause does, and whether that is more
// than an ordinary start.
func waiting(pod *corev1.Pod) (why string, stuck bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			cause, _, _ := strings.Cut(condition.Message, " preemption:")
			return "cannot be scheduled: " + cause, true
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if why, stuck = containerFault(container); why != "" {
			return why, stuck
		}
	}
	return "", false
}

func containerFault(container corev1.ContainerStatus) (why string, stuck bool) {
	state, last := container.State, container.LastTerminationState.Terminated
	if state.Terminated != nil && state.Terminated.ExitCode != 0 {
		last = state.Terminated
	}
	switch exited := last != nil && last.ExitCode != 0 && state.Running == nil && !container.Ready; {
	case state.Waiting != nil && strings.Contains(state.Waiting.Reason, "Image"):
		return "cannot pull the image " + container.Image, true
	case exited && strings.HasPrefix(last.Message, names.ImageFault):
		return last.Message, true
	case exited:
		return "container " + container.Name + " exited: " + last.Reason, true
	case state.Waiting == nil:
	case state.Waiting.Reason == "PodInitializing" || state.Waiting.Reason == "ContainerCreating":
		return "the pod is starting", false
	default:
		return "container " + container.Name + " is in " + state.Waiting.Reason, true
	}
	return "", false
}

// investigate finds out, for each pod that has been pending for a while, whether it waits for storage.
// Only events say so.
func (k *keeper) investigate(ctx context.Context, seen *observation) error {
	if time.Since(k.investigated) < storagePatience/2 {
		return nil
	}
	k.investigated = time.Now()
	faults := map[types.UID]string{}
	for _, pod := range seen.pods {
		if pod.Status.Phase != corev1.PodPending || time.Since(pod.CreationTimestamp.Time) < storagePatience {
			continue
		}
		subject := pod.UID
		for _, claim := range k.claims(pod.Name) {
			if claim.Status.Phase == corev1.ClaimPending {
				subject = claim.UID
			}
		}
		events, err := k.client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(subject)})
		if err != nil {
			return err
		}
		faults[pod.UID] = storageFault(events.Items)
	}
	k.storageFaults = faults
	return nil
}

// storageEvents are the reasons of the events that say so, the most telling first.
var storageEvents = []struct{ reason, stage string }{
	{"ProvisioningFailed", "provision"}, {"FailedBinding", "provision"}, {"ExternalProvisioning", "provision"},
	{"FailedAttachVolume", "attach"}, {"FailedMount", "mount"},
}

func storageFault(events []corev1.Event) string {
	slices.SortFunc(events, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	for _, known := range storageEvents {
		if i := slices.IndexFunc(events, func(e corev1.Event) bool { return e.Reason == known.reason }); i >= 0 {
			return "waiting for storage (" + known.stage + "): " + events[i].Message
		}
	}
	return ""
}
