// Package tools owns the programs that tests run: where they live, and fetching them from Debian and conda-forge.
// It imports nothing of Kubernetes, so that any test can use it.
package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// The major versions of PostgreSQL that can be fetched.
const (
	OldestPostgres = 14
	NewestPostgres = 18
)

var (
	condaPackages = []string{
		"kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "kubernetes-client=1.34.3",
		"kubernetes-helm", "etcd", "coredns", "golangci-lint=2",
	}
	// hostPackages are installed on the host. Each is known by one of its programs.
	hostPackages = []struct{ name, program string }{
		{"git", "git"}, {"gnupg", "gpg"}, {"openssh-client", "ssh-keygen"},
		{"iproute2", "ip"}, {"iptables", "iptables"}, {"mmdebstrap", "mmdebstrap"},
		{"mount", "losetup"}, {"nftables", "nft"}, {"util-linux", "nsenter"}, {"xfsprogs", "mkfs.xfs"},
	}
	// unpackedPackages are only unpacked: installing them would start a service, or displace Docker's own.
	unpackedPackages = []string{"containerd", "runc", "containernetworking-plugins", "busybox-static"}
)

// Home is the directory that holds the tools, the images and the running lab.
func Home() string {
	return cmp.Or(os.Getenv("PGKEEL_LAB"), "/var/tmp/pgkeel-lab")
}

func condaDir() string { return filepath.Join(Home(), "tools", "kubernetes") }

// Unpacked is the path of a file in the Debian packages that are unpacked and not installed.
func Unpacked(file string) string { return filepath.Join(Home(), "tools", "debian", file) }

// SearchPath is a value for PATH that finds the tools first.
func SearchPath() string {
	return strings.Join([]string{
		filepath.Join(condaDir(), "bin"), Unpacked("usr/bin"), Unpacked("usr/sbin"), os.Getenv("PATH"), "/usr/sbin", "/sbin",
	}, ":")
}

// Find is the path of a program on SearchPath.
func Find(name string) (path string, ok bool) {
	if strings.Contains(name, "/") {
		_, err := exec.LookPath(name)
		return name, err == nil
	}
	for _, dir := range filepath.SplitList(SearchPath()) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, true
		}
	}
	return name, false
}

// Run runs a program from SearchPath. An error quotes what it printed.
func Run(ctx context.Context, name string, args ...string) error {
	path, _ := Find(name)
	return run(exec.CommandContext(ctx, path, args...))
}

func run(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Environ(), "PATH="+SearchPath(), "DEBIAN_FRONTEND=noninteractive")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(string(out)))
	}
	return nil
}

var errNoMicromamba = errors.New("micromamba is not on PATH: install it, because Kubernetes and PostgreSQL come from conda-forge")

// Check says in one sentence why the lab cannot run here. What Install can fetch does not count as missing.
func Check() error {
	if runtime.GOOS != "linux" {
		return errors.New("the lab needs Linux, because its nodes are namespaces and cgroups")
	}
	if os.Geteuid() != 0 {
		return errors.New("the lab needs root, because it creates namespaces, cgroups and loop devices")
	}
	if _, ok := Find("apt-get"); !ok {
		return errors.New("apt-get is not on PATH: the lab needs Debian, because its container runtime comes from there")
	}
	if _, ok := Find("micromamba"); !ok && !isCached(condaDir(), condaPackages) {
		return errNoMicromamba
	}
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		return errors.New("/dev/loop-control is missing: the lab needs loop devices for its volumes")
	}
	return nil
}

// Install fetches all that the lab needs, except images. It is quick when all is there.
func Install(ctx context.Context, progress io.Writer) error {
	if err := Check(); err != nil {
		return err
	}
	if err := installDebian(ctx, progress); err != nil {
		return err
	}
	return InstallConda(ctx, progress)
}

// InstallConda fetches the part that needs no root: Kubernetes, etcd, CoreDNS, Helm and golangci-lint.
func InstallConda(ctx context.Context, progress io.Writer) error {
	return Cache(condaDir(), condaPackages, func() error {
		fmt.Fprintln(progress, "Fetching from conda-forge:", strings.Join(condaPackages, " "))
		return conda(ctx, condaDir(), condaPackages...)
	})
}

func installDebian(ctx context.Context, progress io.Writer) error {
	var missing []string
	for _, p := range hostPackages {
		if _, ok := Find(p.program); !ok {
			missing = append(missing, p.name)
		}
	}
	dir := Unpacked("")
	if len(missing) == 0 && isCached(dir, unpackedPackages) {
		return nil
	}
	fmt.Fprintln(progress, "Fetching from Debian:", strings.Join(slices.Concat(missing, unpackedPackages), " "))
	// One unreachable source fails the update even when Debian's answered. The next steps report what matters.
	if err := Run(ctx, "apt-get", "update", "-qq"); err != nil {
		fmt.Fprintln(progress, "Warning:", err)
	}
	install := []string{"install", "-y", "-qq", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"}
	if err := Run(ctx, "apt-get", append(install, missing...)...); err != nil {
		return err
	}
	return Cache(dir, unpackedPackages, func() error { return unpack(ctx, dir, unpackedPackages) })
}

func unpack(ctx context.Context, dir string, packages []string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	const script = `apt-get download -qq "$@"; for deb in *.deb; do dpkg-deb -x "$deb" .; rm "$deb"; done`
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", script, "unpack"}, packages...)...)
	cmd.Dir = dir
	return run(cmd)
}

// SSHServer is the directory in which OpenSSH's server is unpacked, with a library that lends it a user.
// The first call fetches them.
func SSHServer(ctx context.Context) (string, error) {
	dir, packages := filepath.Join(Home(), "tools", "sshd"), []string{"openssh-server", "libwrap0", "libnsl2", "libnss-wrapper"}
	return dir, Cache(dir, packages, func() error {
		if os.Geteuid() == 0 {
			_ = Run(ctx, "apt-get", "update", "-qq") // the download reports what matters
		}
		return unpack(ctx, dir, packages)
	})
}

// PostgresBin is the directory of a PostgreSQL version's programs, which any user can run. The first call fetches them.
func PostgresBin(ctx context.Context, major int) (string, error) {
	spec, err := postgresPackage(major)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(Home(), "tools", "postgres-"+strconv.Itoa(major))
	err = Cache(dir, []string{spec}, func() error { return conda(ctx, dir, spec) })
	return filepath.Join(dir, "bin"), err
}

// StagePostgres puts into dir a PostgreSQL that will work once it is moved to prefix.
func StagePostgres(ctx context.Context, major int, dir, prefix string, extensions ...string) error {
	spec, err := postgresPackage(major)
	if err != nil {
		return err
	}
	return conda(ctx, dir, append([]string{"--relocate-prefix", prefix, spec}, extensions...)...)
}

func postgresPackage(major int) (string, error) {
	if major < OldestPostgres || major > NewestPostgres {
		return "", fmt.Errorf("PostgreSQL %d is not one of %d to %d", major, OldestPostgres, NewestPostgres)
	}
	return "postgresql=" + strconv.Itoa(major), nil
}

func conda(ctx context.Context, dir string, args ...string) error {
	if _, ok := Find("micromamba"); !ok {
		return errNoMicromamba
	}
	return Run(ctx, "micromamba", append([]string{"create", "-y", "-q", "-p", dir, "-c", "conda-forge"}, args...)...)
}
