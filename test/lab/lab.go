// Package lab owns a real Kubernetes on one Linux machine, and the faults that tests inflict on it.
//
// The hub is a network namespace with a bridge, etcd, the control plane, DNS and a volume provisioner. Each node is a
// set of namespaces and a cgroup that runs kubelet, containerd and kube-proxy. Nothing has a route out.
// A Lab holds no state of its own, so any process can Attach to a running lab and use it.
package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Lab is a running Kubernetes cluster.
type Lab struct {
	// Config is the administrator's. It dials from the hub, so it works in any process.
	Config *rest.Config
	Client kubernetes.Interface
	// Kubeconfig is the same as a file, for programs that run in the lab's network.
	Kubeconfig string
	// Dir holds the logs and all else that Down removes.
	Dir string

	cgroup  cgroup
	nodes   []*Node
	filters sync.Mutex
}

// Check says in one sentence why the lab cannot run here. What Install can fetch does not count as missing.
func Check() error { return tools.Check() }

// Install fetches the lab's programs from Debian and conda-forge. It is quick when all is there.
func Install(ctx context.Context, progress io.Writer) error {
	if progress == nil {
		progress = io.Discard
	}
	return tools.Install(ctx, progress)
}

// Tool is the path of a program that Install provides, such as helm or kubectl.
func Tool(name string) string {
	path, _ := tools.Find(name)
	return path
}

// PostgresBin is the directory of a PostgreSQL version's programs, which any user of the host can run.
func PostgresBin(ctx context.Context, major int) (string, error) {
	return tools.PostgresBin(ctx, major)
}

// Image is the archive of one of the lab's images, such as postgres:18. Package image names the others.
func Image(ctx context.Context, tag string) (string, error) {
	if err := Install(ctx, nil); err != nil {
		return "", err
	}
	return image.Named(ctx, tag)
}

func newLab(s state) *Lab {
	l := &Lab{Dir: s.Dir, Kubeconfig: filepath.Join(s.Dir, "kubeconfig"), cgroup: s.Cgroup}
	for i := 1; i <= s.Nodes; i++ {
		l.nodes = append(l.nodes, &Node{
			Name:    fmt.Sprintf("n%d", i),
			IP:      fmt.Sprintf("10.77.0.%d", 10+i),
			PodCIDR: fmt.Sprintf("10.78.%d.0/24", i),
			index:   i,
			lab:     l,
		})
	}
	return l
}

func (l *Lab) connect() (err error) {
	if l.Config, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig); err != nil {
		return err
	}
	l.Config.Dial = l.Dial
	l.Config.Proxy = noProxy
	l.Config.QPS = -1
	l.Client, err = kubernetes.NewForConfig(l.Config)
	return err
}

func (l *Lab) path(parts ...string) string { return filepath.Join(l.Dir, filepath.Join(parts...)) }

// Nodes lists the nodes, n1 first.
func (l *Lab) Nodes() []*Node { return append([]*Node(nil), l.nodes...) }

// Node is the node of that name, or nil.
func (l *Lab) Node(name string) *Node {
	for _, n := range l.nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// Command prepares a program of the host to run in the hub's network, with KUBECONFIG and PATH set.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return l.command(ctx, l.hub(), name, args...)
}

// Listen listens for TCP in the hub's network. Pods reach it at HubIP.
func (l *Lab) Listen(addr string) (net.Listener, error) {
	return within(l.hub(), func() (net.Listener, error) { return net.Listen("tcp", addr) })
}

// Dial connects from the hub, which reaches nodes and pods but no cluster IPs.
func (l *Lab) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return l.hub().dial(ctx, network, addr)
}
