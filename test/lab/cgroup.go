package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	cgroupName = "pgkeel-lab"
	// unified is the key of cgroup v2's only hierarchy.
	unified = ""
)

// cgroup is one group's directory in each hierarchy, keyed by controllers as /proc/self/cgroup spells them.
type cgroup map[string]string

// labCgroup is below the caller's own on v1, so that the caller's limits hold. On v2 it is at the top, because
// a group that holds processes, as the caller's does, cannot hand controllers down.
func labCgroup() (cgroup, error) {
	var mounted unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &mounted); err != nil {
		return nil, fmt.Errorf("the lab needs cgroups at %s: %w", cgroupRoot, err)
	}
	if mounted.Type == unix.CGROUP2_SUPER_MAGIC {
		return cgroup{unified: filepath.Join(cgroupRoot, cgroupName)}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	c := cgroup{}
	for line := range strings.Lines(string(own)) {
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); f[1] != unified {
			c[f[1]] = filepath.Join(hierarchyDir(f[1]), f[2], cgroupName)
		}
	}
	if c.dir("freezer") == "" {
		return nil, errors.New("the lab needs the cgroup freezer")
	}
	return c, nil
}

func hierarchyDir(controllers string) string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="))
}

func (c cgroup) isV2() bool { return c[unified] != "" }

func (c cgroup) dirs() []string { return slices.Sorted(maps.Values(c)) }

func (c cgroup) dir(controller string) string {
	for controllers, dir := range c {
		if slices.Contains(strings.Split(controllers, ","), controller) {
			return dir
		}
	}
	return c[unified]
}

func (c cgroup) child(name string) cgroup {
	child := cgroup{}
	for controllers, dir := range c {
		child[controllers] = filepath.Join(dir, name)
	}
	return child
}

func (c cgroup) create() error {
	for _, dir := range c {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if dir := c.dir("cpuset"); dir != "" && !c.isV2() {
		// A new cpuset of v1 has no CPU and no memory, and admits nobody.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(dir, "..", file))
			if err != nil {
				return err
			}
			if err := setting(dir, file, string(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

func setting(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o644)
}

// weigh gives the group as much CPU, when it is scarce, as that many ordinary ones.
func (c cgroup) weigh(times int) error {
	if c.isV2() {
		return setting(c[unified], "cpu.weight", strconv.Itoa(100*times))
	}
	return setting(c.dir("cpu"), "cpu.shares", strconv.Itoa(1024*times))
}

// delegate lets the group's children use all of its controllers, as on v1 they always can.
func (c cgroup) delegate() error {
	if !c.isV2() {
		return nil
	}
	controllers, err := os.ReadFile(filepath.Join(c[unified], "cgroup.controllers"))
	if err != nil {
		return err
	}
	return setting(c[unified], "cgroup.subtree_control", "+"+strings.Join(strings.Fields(string(controllers)), " +"))
}

// subtree lists a group's directory and all below it, parents first. Groups come and go meanwhile, which is no error.
func subtree(dir string) []string {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil
	}
	dirs := []string{dir}
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, subtree(filepath.Join(dir, entry.Name()))...)
		}
	}
	return dirs
}

func pidsBelow(dir string) []int {
	var pids []int
	for _, dir := range subtree(dir) {
		list, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(list)) {
			// v2 shows 0 for a process of another PID namespace, and kill(0) would hit the caller's own group.
			if pid, _ := strconv.Atoi(field); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func (c cgroup) pids() []int { return pidsBelow(c.dir("freezer")) }

func (c cgroup) populated() bool { return len(c.pids()) > 0 }

// freeze stops or resumes every process. One that is busy in the kernel stops when it comes out.
func (c cgroup) freeze(frozen bool) error { return c.freezeDir(c.dir("freezer"), frozen) }

func (c cgroup) freezeDir(dir string, frozen bool) error {
	file, stop, resume := "freezer.state", "FROZEN", "THAWED"
	if c.isV2() {
		file, stop, resume = "cgroup.freeze", "1", "0"
	}
	if frozen {
		return setting(dir, file, stop)
	}
	return setting(dir, file, resume)
}

// destroy kills every process and removes the group. release, if given, is called after each round of
// signals to free whatever the dying may be stuck on.
func (c cgroup) destroy(release func() error) error {
	// Stopped first, no process can react to the death of another.
	_ = c.freeze(true)
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		for _, pid := range c.pids() {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		var released error
		if release != nil {
			released = release()
		}
		for _, dir := range subtree(c.dir("freezer")) {
			_ = c.freezeDir(dir, false)
		}
		last = errors.Join(released, c.remove())
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("ending the processes of %s: %w", c.dir("freezer"), last)
	}
	return nil
}

func (c cgroup) remove() error {
	if pids := c.pids(); len(pids) > 0 {
		return fmt.Errorf("still running: %v", pids)
	}
	for _, top := range c {
		for _, dir := range slices.Backward(subtree(top)) {
			if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// mountInNode shows a node the cgroups of its own namespace, in the host's layout.
func (c cgroup) mountInNode() error {
	if c.isV2() {
		if err := mount("cgroup2", cgroupRoot, ""); err != nil {
			return err
		}
		// The node's top group must be empty before the kubelet can have controllers below it.
		top := cgroup{unified: cgroupRoot}
		daemons := top.child("init")
		if err := daemons.create(); err != nil {
			return err
		}
		if err := setting(daemons[unified], "cgroup.procs", "0"); err != nil {
			return err
		}
		return top.delegate()
	}
	if err := mount("tmpfs", cgroupRoot, "mode=755"); err != nil {
		return err
	}
	for controllers := range c {
		dir := hierarchyDir(controllers)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := mount("cgroup", dir, strings.Replace(controllers, "name=", "none,name=", 1)); err != nil {
			return err
		}
	}
	return nil
}
