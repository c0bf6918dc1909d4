package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// Node is one machine of the lab. Each is in a zone of its own.
type Node struct {
	Name, IP, PodCIDR string

	index int
	lab   *Lab
}

func (n *Node) path(parts ...string) string {
	return n.lab.path("nodes", n.Name, filepath.Join(parts...))
}

func (n *Node) cgroup() cgroup { return n.lab.cgroup.child(n.Name) }

// Dial connects from the node, which reaches cluster IPs and pods. A connection does not survive PowerOff.
func (n *Node) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return n.netns().dial(ctx, network, addr)
}

// Command prepares a program of the host to run in the node's network. It is not frozen or killed with the node.
func (n *Node) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return n.lab.command(ctx, n.netns(), name, args...)
}

// Enter prepares a program to run as if logged in to the node: it sees the node's mounts, processes and containerd.
func (n *Node) Enter(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	pid, err := n.initPID()
	if err != nil {
		return nil, err
	}
	enter := []string{"--target", strconv.Itoa(pid), "--mount", "--pid", "--uts", "--ipc", "--", name}
	return n.Command(ctx, "nsenter", append(enter, args...)...), nil
}

func (n *Node) initPID() (int, error) {
	for _, p := range describe(n.cgroup().pids()) {
		if p.Command == n.lab.program()+" "+roleFlag+" "+roleNode+" "+n.Name {
			return p.PID, nil
		}
	}
	return 0, n.errOff()
}

func (n *Node) errOff() error { return fmt.Errorf("%s is powered off", n.Name) }

// Powered says whether the node is on, frozen or not.
func (n *Node) Powered() bool { return n.cgroup().populated() }

// Freeze stops every process of the node, as a paused virtual machine would. Its kernel still acknowledges packets.
func (n *Node) Freeze() error {
	if !n.Powered() {
		return n.errOff()
	}
	return n.cgroup().freeze(true)
}

// Thaw undoes Freeze.
func (n *Node) Thaw() error {
	if !n.Powered() {
		return nil
	}
	return n.cgroup().freeze(false)
}

// PowerOff pulls the plug. No peer sees a FIN or RST, and the node's volumes lose what was not synced.
// It also ends Freeze, and Freeze and Fail of the node's disks.
func (n *Node) PowerOff() error {
	if err := n.Isolate(); err != nil {
		return err
	}
	disks := n.lab.disks(n.Name)
	if err := n.cgroup().destroy(func() error { return cutPower(disks) }); err != nil {
		return err
	}
	var errs []error
	for _, d := range disks {
		errs = append(errs, d.recover())
	}
	return errors.Join(errs...)
}

// Boot powers the node on, if it is off, and undoes Isolate. Unless the API is stopped, it waits until the
// node can run pods and route Services.
func (n *Node) Boot(ctx context.Context) error {
	l := n.lab
	if n.Powered() {
		if err := errors.Join(n.Thaw(), l.ip(l.hub(), "link set "+n.Name+" master br0")); err != nil {
			return err
		}
	} else if err := n.powerOn(); err != nil {
		return err
	}
	if !l.apiRunning() {
		return nil
	}
	return l.await(ctx, n.Name, n.checkReady)
}

func (n *Node) powerOn() error {
	if err := n.writeConfig(); err != nil {
		return err
	}
	if err := os.WriteFile(n.path("boot_id"), []byte(uuid.NewUUID()), 0o644); err != nil {
		return err
	}
	if err := n.createNetwork(); err != nil {
		return err
	}
	// The node's mounts are slaves: the host's new volumes reach the node, and nothing of the node reaches the host.
	// setsid forks init and exits, because on cgroup v2 no process may linger in the node's top group.
	unshare := []string{"unshare", "--pid", "--mount", "--propagation=slave", "--uts", "--ipc", "--cgroup", "setsid", "--fork"}
	return n.lab.spawn(n.Name, n.netns(), append(unshare, n.lab.role(roleNode, n.Name)...)...)
}

func (n *Node) checkReady(ctx context.Context) error {
	bootID, err := os.ReadFile(n.path("boot_id"))
	if err != nil {
		return err
	}
	node, err := n.lab.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// After a short outage, the Node still shows the Ready of its last life.
	if node.Status.NodeInfo.BootID != string(bootID) || !isReady(node) {
		return errors.New("the kubelet has not reported Ready")
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
			return fmt.Errorf("the node is tainted %s", taint.Key)
		}
	}
	// kube-proxy calls itself healthy before it has written its first rules, so try one.
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	conn, err := n.Dial(ctx, "tcp", apiServiceIP+":443")
	if err != nil {
		return fmt.Errorf("the API's Service is not routed: %w", err)
	}
	return conn.Close()
}

func isReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
