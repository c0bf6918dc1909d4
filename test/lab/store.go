package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// store is the root of the node's containerd.
func (n *Node) store() string { return n.path("containerd") }

func importArgs(archive string) []string {
	return []string{"--namespace=k8s.io", "images", "import", archive}
}

const seedConfig = `version = 2
root = %q
state = %q
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
[grpc]
  address = %q
`

// seedStores unpacks the images once, and gives each node hard links to the result.
func (l *Lab) seedStores(ctx context.Context, archives []string) error {
	pause, err := image.Pause()
	if err != nil {
		return err
	}
	if err := l.unpack(ctx, append([]string{pause}, archives...)); err != nil {
		return err
	}
	// Layers and blobs never change, but the databases that list them do.
	const clone = `mkdir -p "${2%/*}"; cp -al "$1" "$2"; cd "$1"; cp --remove-destination --parents */*.db "$2"`
	for _, n := range l.nodes {
		if err := tools.Run(ctx, "sh", "-ec", clone, "clone", l.path("seed", "root"), n.store()); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) unpack(ctx context.Context, archives []string) error {
	socket, config := l.path("seed", "socket"), l.path("seed.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, seedConfig, l.path("seed", "root"), l.path("seed", "state"), socket), 0o644); err != nil {
		return err
	}
	if err := l.Spawn("seed", "unshare", "--mount", "containerd", "--config", config); err != nil {
		return err
	}
	ctr := func(ctx context.Context, args ...string) error {
		return tools.Run(ctx, "ctr", append([]string{"--address", socket}, args...)...)
	}
	if err := l.await(ctx, "seed", func(ctx context.Context) error { return ctr(ctx, "version") }); err != nil {
		return err
	}
	for _, archive := range archives {
		if err := ctr(ctx, importArgs(archive)...); err != nil {
			return err
		}
	}
	return l.cgroup.child("seed").destroy(nil)
}

// Load puts an image into every node, in place of any of the same name. A node that is off gets it when
// it boots, and a frozen one makes Load wait.
func (l *Lab) Load(ctx context.Context, archive string) error {
	var all errgroup.Group
	for _, n := range l.nodes {
		all.Go(func() error { return n.load(ctx, archive) })
	}
	return all.Wait()
}

func (n *Node) load(ctx context.Context, archive string) error {
	if !n.Powered() {
		return tools.Run(ctx, "install", "-D", archive, n.path("inbox", fmt.Sprintf("%d.tar", time.Now().UnixNano())))
	}
	// The node may not see the file, so it goes by standard input.
	input, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer input.Close()
	cmd, err := n.Enter(ctx, "ctr", importArgs("-")...)
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.WaitDelay = input, time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("loading %s into %s: %w: %s", archive, n.Name, err, bytes.TrimSpace(out))
	}
	return nil
}

// Tag gives an image such as postgres:18 a second tag on every node, which makes it a new image to Kubernetes.
func (l *Lab) Tag(ctx context.Context, image, tag string) error {
	// containerd knows an image by a longer name.
	const script = `full=$(ctr --namespace=k8s.io images list --quiet | grep "/$1\$"); ctr --namespace=k8s.io images tag --force "$full" "${full%:*}:$2"`
	for _, n := range l.nodes {
		cmd, err := n.Enter(ctx, "sh", "-ec", script, "tag", image, tag)
		if err != nil {
			return err
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("tagging %s on %s: %w: %s", image, n.Name, err, bytes.TrimSpace(out))
		}
	}
	return nil
}
