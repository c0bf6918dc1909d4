package lab_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/tools"
	"github.com/pgkeel/pgkeel/test/need"
)

const ownerFlag = "--own-a-lab"

func TestMain(m *testing.M) {
	lab.Init()
	if len(os.Args) == 3 && os.Args[1] == ownerFlag {
		own(os.Args[2])
		return
	}
	m.Run()
}

// own is a process that holds a lab until it is killed, or until the test that started it dies.
func own(image string) {
	if _, err := lab.Up(context.Background(), lab.Options{Nodes: 2, Images: []string{image}}); err != nil {
		fmt.Printf("%q\n", err)
		return
	}
	fmt.Println("up")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// TestLab takes one lab through all that it can do. Another process owns it, so that its death can be the last fault.
func TestLab(t *testing.T) {
	need.Lab(t)
	before := hostState(t)
	owner := startOwner(t)
	l, err := lab.Attach()
	must(t, err)
	f := fixture{l}

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a second Up is refused", f.secondUp},
		{"a restricted pod runs PostgreSQL", f.startDatabase},
		{"a full disk grows", f.fullDiskGrows},
		{"a frozen disk", f.frozenDisk},
		{"reclaim policies", f.reclaim},
		{"one-way block", f.oneWayBlock},
		{"block within a node", f.blockWithinNode},
		{"isolation", f.isolation},
		{"a frozen node", f.frozenNode},
		{"a killed process", f.killedProcess},
		{"power loss", f.powerLoss},
		{"drain", f.drain},
		{"API outage", f.apiOutage},
	} {
		if !t.Run(step.name, step.run) {
			t.FailNow()
		}
	}

	// The worst time to die: a process stuck on a frozen disk, in a frozen node.
	disk := f.disk(t, "data-db-0")
	conn := f.connect(t)
	must(t, disk.Freeze())
	mustHang(t, conn, "insert into rows values (0)")
	must(t, l.Node("n1").Freeze())
	if hostState(t) == before {
		t.Fatal("a running lab cannot be told from none")
	}
	must(t, owner.Kill())
	eventually(t, func() error { return same(hostState(t), before) })
	if _, err := lab.Attach(); !errors.Is(err, lab.ErrDown) {
		t.Errorf("Attach after the owner's death: %v", err)
	}
}

func TestDownRemovesAKeptLab(t *testing.T) {
	need.Lab(t)
	before := hostState(t)
	_, err := lab.Up(t.Context(), lab.Options{Nodes: 1, Keep: true})
	must(t, err)
	must(t, lab.Down())
	must(t, lab.Down())
	eventually(t, func() error { return same(hostState(t), before) })
}

func startOwner(t *testing.T) *os.Process {
	image, err := lab.Image(t.Context(), "postgres:18")
	must(t, err)
	owner := exec.Command(os.Args[0], ownerFlag, image)
	_, err = owner.StdinPipe()
	must(t, err)
	out, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	t.Cleanup(func() {
		_ = owner.Process.Kill()
		_ = owner.Wait()
	})
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "up\n" {
		t.Fatal("the lab did not come up:", line)
	}
	t.Cleanup(func() { must(t, lab.Down()) })
	return owner.Process
}

// hostState lists what a lab may leave behind, and the settings that a kubelet or kube-proxy would change.
func hostState(t *testing.T) string {
	run := filepath.Join(tools.Home(), "run")
	var found []string
	for _, pattern := range []string{"/proc/self/mounts", "/sys/block/loop*/loop/backing_file", "/proc/[0-9]*/cmdline"} {
		files, _ := filepath.Glob(pattern)
		for _, file := range files {
			if content, _ := os.ReadFile(file); strings.Contains(string(content), run) {
				found = append(found, file)
			}
		}
	}
	must(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "pgkeel-lab" {
			found = append(found, path)
			return fs.SkipDir
		}
		return nil
	}))
	for _, path := range []string{run, "/run/pgkeel-lab", "/var/lib/kubelet", "/var/log/pods"} {
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		}
	}
	for _, name := range []string{"vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward"} {
		value, err := os.ReadFile("/proc/sys/" + name)
		must(t, err)
		found = append(found, name+"="+strings.TrimSpace(string(value)))
	}
	return strings.Join(found, " ")
}

func (f fixture) secondUp(t *testing.T) {
	if _, err := lab.Up(t.Context(), lab.Options{}); err == nil || !strings.Contains(err.Error(), "already up") {
		t.Fatalf("got %v", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}
