package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Process is a process in a container, numbered as the host sees it, so that a test can signal it.
type Process struct {
	PID, Parent int
	Command     string // the arguments, joined by spaces
}

// Processes lists what runs in a container. It is an error if nothing does.
func (l *Lab) Processes(ctx context.Context, namespace, pod, container string) ([]Process, error) {
	p, err := l.Client.CoreV1().Pods(namespace).Get(ctx, pod, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if status.Name != container {
			continue
		}
		for _, dir := range subtree(l.cgroup.child(p.Spec.NodeName).dir("freezer")) {
			if "containerd://"+filepath.Base(dir) != status.ContainerID {
				continue
			}
			if processes := describe(pidsBelow(dir)); len(processes) > 0 {
				return processes, nil
			}
		}
	}
	return nil, fmt.Errorf("pod %s/%s has no running container %q", namespace, pod, container)
}

// describe leaves out the processes that have gone meanwhile.
func describe(pids []int) []Process {
	var processes []Process
	for _, pid := range pids {
		dir := "/proc/" + strconv.Itoa(pid)
		status, _ := os.ReadFile(dir + "/status")
		_, rest, _ := strings.Cut(string(status), "\nPPid:")
		p := Process{PID: pid}
		if _, err := fmt.Sscan(rest, &p.Parent); err != nil {
			continue
		}
		args, _ := os.ReadFile(dir + "/cmdline")
		p.Command = strings.TrimSpace(strings.ReplaceAll(string(args), "\x00", " "))
		processes = append(processes, p)
	}
	return processes
}
