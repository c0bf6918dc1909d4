package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

const cniConfig = `{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "dataDir": "/run/cni", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}
`

const containerdConfig = `version = 2
root = %q
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %q
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = %q
  conf_dir = %q
`

// No timer that bears on failover or routing is changed from a stock cluster's.
// KubeletInUserNamespace makes the kubelet carry on where root lacks a capability, as it does in a container.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: %q
tlsPrivateKeyFile: %q
clusterDNS: [%s]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
volumeStatsAggPeriod: 5m
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
featureGates: {KubeletInUserNamespace: true}
`

func (n *Node) writeConfig() error {
	for _, dir := range []string{"cni", "log"} {
		if err := os.MkdirAll(n.path(dir), 0o755); err != nil {
			return err
		}
	}
	write := func(file, format string, args ...any) error {
		return os.WriteFile(n.path(file), fmt.Appendf(nil, format, args...), 0o644)
	}
	return errors.Join(
		write("cni/lab.conflist", cniConfig, n.PodCIDR),
		write("containerd.toml", containerdConfig, n.store(), image.PauseTag, tools.Unpacked("usr/lib/cni"), n.path("cni")),
		write("kubelet.yaml", kubeletConfig, n.lab.path("tls.crt"), n.lab.path("tls.key"), HubIP),
	)
}

// runInit is process 1 of a node. When it returns, the kernel ends all the others.
func (n *Node) runInit() error {
	if os.Getpid() != 1 {
		return errors.New("a node's init must be process 1 of its own namespaces")
	}
	if err := n.prepareSystem(); err != nil {
		return err
	}
	daemons := map[int]string{}
	start := func(name string, args ...string) error {
		log, err := os.OpenFile(n.daemonLog(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		defer log.Close()
		cmd := exec.Command(name, args...)
		cmd.Stdout, cmd.Stderr = log, log
		if err := cmd.Start(); err != nil {
			return err
		}
		daemons[cmd.Process.Pid] = name
		return nil
	}
	if err := start("containerd", "--config", n.path("containerd.toml")); err != nil {
		return err
	}
	if err := n.catchUpOnImages(); err != nil {
		return fmt.Errorf("%w\n%s", err, tail(n.daemonLog("containerd")))
	}
	err := errors.Join(
		start("kubelet", "--config", n.path("kubelet.yaml"), "--kubeconfig", n.lab.Kubeconfig, "--root-dir", n.path("kubelet"),
			"--node-ip", n.IP, "--node-labels", fmt.Sprintf("topology.kubernetes.io/zone=zone-%d", n.index),
			"--housekeeping-interval=1m"),
		// The zeros keep kube-proxy from tuning the host's kernel.
		start("kube-proxy", "--kubeconfig", n.lab.Kubeconfig, "--cluster-cidr", podNetwork, "--oom-score-adj=0",
			"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"),
	)
	if err != nil {
		return err
	}
	return n.reap(daemons)
}

func (n *Node) daemonLog(name string) string { return n.lab.logFile(n.Name + "-" + name) }

func (n *Node) catchUpOnImages() error {
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		last = tools.Run(ctx, "ctr", "version")
		return last == nil, nil
	})
	if err != nil {
		return last
	}
	archives, _ := filepath.Glob(n.path("inbox", "*.tar"))
	for _, archive := range archives {
		// A bad archive must not keep the node from booting.
		if err := tools.Run(context.Background(), "ctr", importArgs(archive)...); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	return os.RemoveAll(n.path("inbox"))
}

// reap collects orphans until one of the node's daemons exits.
func (n *Node) reap(daemons map[int]string) error {
	for {
		pid, err := unix.Wait4(-1, nil, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if name, ok := daemons[pid]; ok {
			return fmt.Errorf("%s\n%s has exited", tail(n.daemonLog(name)), name)
		}
	}
}

// prepareSystem gives the node its own copy of each place where its daemons write outside their directories.
func (n *Node) prepareSystem() error {
	for _, step := range []func() error{
		func() error { return unix.Sethostname([]byte(n.Name)) },
		func() error { return mount("proc", "/proc", "") },
		func() error { return mount("tmpfs", "/run", "mode=755") },
		func() error { return mount("tmpfs", "/var/lib", "mode=755") },
		func() error { return bind(n.path("log"), "/var/log") },
		func() error { return unmount(cgroupRoot) },
		func() error { return mount("sysfs", "/sys", "") },
		n.lab.cgroup.mountInNode,
		shieldKernel,
		func() error { return bind(n.path("boot_id"), "/proc/sys/kernel/random/boot_id") },
		func() error { return setting("/proc/sys/net/ipv4", "ip_forward", "1") },
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// shieldKernel puts plain files over the settings that the kubelet would change for the whole host.
func shieldKernel() error {
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		value, err := os.ReadFile("/proc/sys/" + name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		standIn := "/run/" + strings.ReplaceAll(name, "/", ".")
		if err := os.WriteFile(standIn, value, 0o644); err != nil {
			return err
		}
		if err := bind(standIn, "/proc/sys/"+name); err != nil {
			return err
		}
	}
	return nil
}

func mount(kind, target, options string) error {
	if err := unix.Mount(kind, target, kind, 0, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", kind, target, err)
	}
	return nil
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("binding %s to %s: %w", source, target, err)
	}
	return nil
}
