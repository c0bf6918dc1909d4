package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func ready(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// warning is the message of the newest Event on that object with one of the reasons.
func (n Namespace) warning(kind, name string, reasons ...string) string {
	for _, event := range n.Warnings {
		if event.InvolvedObject.Kind == kind && event.InvolvedObject.Name == name && slices.Contains(reasons, event.Reason) {
			return event.Message
		}
	}
	return ""
}

// explainPod finds what keeps Kubernetes from running a pod, and says whether anything does. Source is where the
// pod is declared.
func (e *examination) explainPod(severity Severity, pod corev1.Pod, source string) bool {
	for _, obstacle := range []func(corev1.Pod, string) (what, next string){e.nodeFault, e.storageFault, e.schedulingFault, e.containerFault} {
		if what, next := obstacle(pod, source); what != "" {
			e.find(severity, pod.Name+": "+what, "%s", next)
			return true
		}
	}
	return false
}

func (e *examination) nodeFault(pod corev1.Pod, _ string) (what, next string) {
	for _, node := range e.Nodes {
		if node.Name == pod.Spec.NodeName && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		}) {
			return "its node " + node.Name + " is not ready", "bring the node back; if it is gone for good: kubectl delete node " + node.Name
		}
	}
	return "", ""
}

func (e *examination) storageFault(pod corev1.Pod, _ string) (what, next string) {
	if pod.Status.Phase != corev1.PodPending {
		return "", ""
	}
	objects := e.Namespaces[pod.Namespace]
	for _, claim := range objects.Claims {
		fault := objects.warning("PersistentVolumeClaim", claim.Name, "ProvisioningFailed", "FailedBinding")
		if fault != "" && claim.Status.Phase == corev1.ClaimPending && strings.HasSuffix(claim.Name, "-"+pod.Name) {
			return "the claim " + claim.Name + " gets no volume: " + fault, "check the StorageClass and its provisioner: " + e.kubectl("describe pvc", claim.Name)
		}
	}
	if fault := objects.warning("Pod", pod.Name, "FailedAttachVolume", "FailedMount"); fault != "" && !initialized(pod) {
		return "a volume cannot be mounted: " + fault, "create what is missing, or free the volume from its last node: " + e.kubectl("describe pod", pod.Name)
	}
	return "", ""
}

// initialized says that some container has been tried, which happens only once all volumes are mounted.
func initialized(pod corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || !starting(c.State.Waiting)
	})
}

func starting(state *corev1.ContainerStateWaiting) bool {
	return state.Reason == "PodInitializing" || state.Reason == "ContainerCreating"
}

func (*examination) schedulingFault(pod corev1.Pod, source string) (what, next string) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			cause, _, _ := strings.Cut(c.Message, " preemption:")
			return "it cannot be scheduled: " + cause, "add or uncordon a node that fits, or relax resources, nodeSelector and tolerations in " + source
		}
	}
	return "", ""
}

func (e *examination) containerFault(pod corev1.Pod, source string) (what, next string) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, last := c.State.Waiting, cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready || c.State.Running != nil:
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return "the image " + c.Image + " cannot be pulled", "check its name, and imagePullSecrets in " + source
		case last != nil && last.Reason == "OOMKilled":
			return "container " + c.Name + " ran out of memory", "raise its memory limit in " + source
		case last != nil && last.ExitCode != 0:
			lines := strings.Split(strings.TrimSpace(last.Message), "\n")
			return strings.TrimSuffix(fmt.Sprintf("container %s exited with %d: %s", c.Name, last.ExitCode, lines[len(lines)-1]), ": "),
				e.kubectl("logs", pod.Name, "-c", c.Name, "--previous")
		case waiting != nil && !starting(waiting):
			return fmt.Sprintf("container %s is in %s: %s", c.Name, waiting.Reason, waiting.Message), e.kubectl("describe pod", pod.Name)
		}
	}
	return "", ""
}
