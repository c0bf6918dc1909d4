package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// The lab's addresses exist only inside its own namespaces.
const (
	// HubIP is the address of the API server and DNS. Servers bound here are reachable from every pod.
	HubIP = "10.77.0.1"

	podNetwork     = "10.78.0.0/16"
	serviceNetwork = "10.79.0.0/16"
	apiServiceIP   = "10.79.0.1"
)

// netns is a file on which a network namespace is mounted.
type netns string

func (l *Lab) hub() netns    { return netns(l.path("net", "hub")) }
func (n *Node) netns() netns { return netns(n.lab.path("net", n.Name)) }

// create makes a new namespace, in place of any older one.
func (ns netns) create() error {
	if err := unmount(string(ns)); err != nil {
		return err
	}
	// Removing the file also unmounts the copies that other nodes took when they booted.
	if err := os.RemoveAll(string(ns)); err != nil {
		return err
	}
	if err := os.WriteFile(string(ns), nil, 0o444); err != nil {
		return err
	}
	return tools.Run(context.Background(), "unshare", "--net="+string(ns), "true")
}

// feed runs a program in the namespace with a script as its input.
func (l *Lab) feed(ns netns, script, name string, args ...string) error {
	cmd := l.command(context.Background(), ns, name, args...)
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s in %s: %w: %s", name, ns, err, bytes.TrimSpace(out))
	}
	return nil
}

func (l *Lab) ip(ns netns, commands ...string) error {
	return l.feed(ns, strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
}

// within calls open on a thread that is in the namespace. A socket stays in the namespace where it was made.
func within[T any](ns netns, open func() (T, error)) (result T, err error) {
	there, err := os.Open(string(ns))
	if err != nil {
		return result, err
	}
	defer there.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	here, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return result, err
	}
	defer here.Close()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return result, fmt.Errorf("entering %s: %w", ns, err)
	}
	defer func() {
		if err := unix.Setns(int(here.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprintf("a thread is stuck in %s: %v", ns, err))
		}
	}()
	return open()
}

func (ns netns) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	// A name would be resolved on other threads, and so in the host's network.
	if _, err := netip.ParseAddrPort(addr); err != nil {
		return nil, fmt.Errorf("the lab dials IP addresses only, not %q", addr)
	}
	return within(ns, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, addr) })
}

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

// get checks that a health endpoint in the namespace says OK.
func (ns netns) get(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: ns.dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", address, response.Status)
	}
	return nil
}

// mac is fixed for each machine, so that its neighbours' ARP caches stay true when others leave and when it reboots.
func mac(index int) string { return fmt.Sprintf("02:00:0a:4d:00:%02x", index) }

func (l *Lab) createHub() error {
	if err := l.hub().create(); err != nil {
		return err
	}
	commands := []string{
		"link set lo up",
		"link add br0 address " + mac(0) + " type bridge",
		"address add " + HubIP + "/24 dev br0",
		"link set br0 up",
	}
	for _, n := range l.nodes {
		commands = append(commands, "route add "+n.PodCIDR+" via "+n.IP)
	}
	return l.ip(l.hub(), commands...)
}

// createNetwork gives a node a new namespace, so that no socket, pod link or tracked connection survives a reboot.
func (n *Node) createNetwork() error {
	l := n.lab
	l.filters.Lock()
	defer l.filters.Unlock()
	// The old link lives on while anything, such as a socket from Dial, holds the old namespace.
	_ = l.ip(l.hub(), "link delete "+n.Name)
	if err := n.netns().create(); err != nil {
		return err
	}
	err := l.ip(l.hub(),
		fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %q", n.Name, mac(n.index), n.netns()),
		"link set "+n.Name+" master br0 up")
	if err != nil {
		return err
	}
	commands := []string{"link set lo up", "address add " + n.IP + "/24 dev eth0", "link set eth0 up", "route add default via " + HubIP}
	for _, other := range l.nodes {
		if other != n {
			commands = append(commands, "route add "+other.PodCIDR+" via "+other.IP)
		}
	}
	if err := l.ip(n.netns(), commands...); err != nil {
		return err
	}
	return l.filter(n.netns())
}

// Isolate partitions the node and its pods from everything else, both ways, until Mend or Boot.
func (n *Node) Isolate() error { return n.lab.ip(n.lab.hub(), "link set "+n.Name+" nomaster") }

// Block drops the packets from any of these addresses or CIDRs to any of those, also between pods of one node.
// It works one way, and sees through Services.
func (l *Lab) Block(from, to []string) error {
	sources, err := addressSet(from)
	if err != nil {
		return err
	}
	destinations, err := addressSet(to)
	if err != nil {
		return err
	}
	l.filters.Lock()
	defer l.filters.Unlock()
	rules, err := l.blocks()
	if err != nil {
		return err
	}
	return l.setBlocks(rules + fmt.Sprintf("ip saddr %s ip daddr %s drop\n", sources, destinations))
}

// Mend lifts every Block and Isolate.
func (l *Lab) Mend() error {
	l.filters.Lock()
	defer l.filters.Unlock()
	var commands []string
	for _, n := range l.nodes {
		if n.Powered() {
			commands = append(commands, "link set "+n.Name+" master br0")
		}
	}
	return errors.Join(l.setBlocks(""), l.ip(l.hub(), commands...))
}

func addressSet(addresses []string) (string, error) {
	if len(addresses) == 0 {
		return "", errors.New("a block needs at least one address on each side")
	}
	for _, address := range addresses {
		cidr := address
		if !strings.Contains(cidr, "/") {
			cidr += "/32"
		}
		if prefix, err := netip.ParsePrefix(cidr); err != nil || !prefix.Addr().Is4() {
			return "", fmt.Errorf("%q is not an IPv4 address or CIDR", address)
		}
	}
	return "{ " + strings.Join(addresses, ", ") + " }", nil
}

// blocks are the rules in force. They are kept in a file for the nodes that boot later.
func (l *Lab) blocks() (string, error) {
	rules, err := os.ReadFile(l.path("blocks.nft"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(rules), err
}

func (l *Lab) setBlocks(rules string) error {
	if err := os.WriteFile(l.path("blocks.nft"), []byte(rules), 0o644); err != nil {
		return err
	}
	var all errgroup.Group
	all.Go(func() error { return l.filter(l.hub()) })
	for _, n := range l.nodes {
		all.Go(func() error { return l.filter(n.netns()) })
	}
	return all.Wait()
}

// filter checks packets both before and after a Service's address is translated. It drops none on its way
// out of a socket, because the sender would be told.
func (l *Lab) filter(ns netns) error {
	rules, err := l.blocks()
	if err != nil {
		return err
	}
	return l.feed(ns, `add table ip lab
delete table ip lab
table ip lab {
	chain blocks {
		`+rules+`
	}
	chain arriving { type filter hook prerouting priority raw; iifname != "lo" jump blocks; }
	chain passing { type filter hook forward priority filter; jump blocks; }
}
`, "nft", "-f", "-")
}
