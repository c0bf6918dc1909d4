package rig

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab"
)

// Pod is a pod as it was when it was listed, with the container of interest.
type Pod struct {
	Namespace, Name, Container string
	UID, Node, IP              string
	Ready                      bool
	Restarts                   int
}

// Pods lists pods by label, in the order of their names.
func (r *Rig) Pods(ctx context.Context, namespace, selector, container string) ([]Pod, error) {
	list, err := r.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	pods := make([]Pod, len(list.Items))
	for i, p := range list.Items {
		ready := p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		pods[i] = Pod{namespace, p.Name, container, string(p.UID), p.Spec.NodeName, p.Status.PodIP, ready, 0}
		for _, status := range p.Status.ContainerStatuses {
			pods[i].Restarts += int(status.RestartCount)
		}
	}
	return pods, nil
}

// AllReady is nil if there are just that many pods, and each is ready.
func AllReady(pods []Pod, want int) error {
	for _, pod := range pods {
		if !pod.Ready {
			return fmt.Errorf("pod %s is not ready", pod.Name)
		}
	}
	if len(pods) != want {
		return fmt.Errorf("there are %d pods, not %d", len(pods), want)
	}
	return nil
}

// Names lists the pods' names.
func Names(pods []Pod) []string {
	list := make([]string, len(pods))
	for i, pod := range pods {
		list[i] = pod.Name
	}
	return list
}

// Delete deletes a pod gracefully, and does not wait.
func (r *Rig) Delete(ctx context.Context, pod Pod) error {
	return r.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
}

// DeleteWithClaim deletes an instance's volume claim and its pod, and does not wait.
func (r *Rig) DeleteWithClaim(ctx context.Context, pod Pod) error {
	if err := r.Kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Delete(ctx, names.Claim(pod.Name), metav1.DeleteOptions{}); err != nil {
		return err
	}
	return r.Delete(ctx, pod)
}

// Elsewhere is a node that runs none of the pods, which must be fewer than the nodes.
func (r *Rig) Elsewhere(pods []Pod) *lab.Node {
	nodes := r.Lab.Nodes()
	return nodes[slices.IndexFunc(nodes, func(node *lab.Node) bool {
		return !slices.ContainsFunc(pods, func(pod Pod) bool { return pod.Node == node.Name })
	})]
}

// Pick chooses some of a container's processes.
type Pick func(p lab.Process, all []lab.Process) bool

// Everything picks every process.
func Everything(lab.Process, []lab.Process) bool { return true }

// First picks the process that the container started with: the agent, or a controller.
func First(p lab.Process, all []lab.Process) bool {
	return !slices.ContainsFunc(all, func(parent lab.Process) bool { return parent.PID == p.Parent })
}

// Postmaster picks PostgreSQL's main process. A child looks the same until it has set its title.
func Postmaster(p lab.Process, all []lab.Process) bool {
	untitled := func(p lab.Process) bool {
		program, _, _ := strings.Cut(p.Command, " ")
		return path.Base(program) == "postgres"
	}
	return untitled(p) && !slices.ContainsFunc(all, func(parent lab.Process) bool { return parent.PID == p.Parent && untitled(parent) })
}

// Processes finds processes in a pod, at least one. The handles stay true to them even if their ids are reused.
func (r *Rig) Processes(ctx context.Context, pod Pod, pick Pick) (picked []*os.Process, err error) {
	all, err := r.Lab.Processes(ctx, pod.Namespace, pod.Name, pod.Container)
	if err != nil {
		return nil, err
	}
	for _, p := range all {
		if pick(p, all) {
			handle, err := os.FindProcess(p.PID)
			if err != nil {
				return nil, err
			}
			picked = append(picked, handle)
		}
	}
	if len(picked) == 0 {
		return nil, fmt.Errorf("no such process in %s, which runs %v", pod.Name, all)
	}
	return picked, nil
}
