package lab_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/image"
)

func (f fixture) oneWayBlock(t *testing.T) {
	n2 := f.Node("n2")
	listener, err := f.Listen(lab.HubIP + ":0")
	must(t, err)
	defer listener.Close()
	node, err := n2.Dial(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	defer node.Close()
	hub, err := listener.Accept()
	must(t, err)
	defer hub.Close()
	send := func(from, to net.Conn, patience time.Duration) error {
		_, err := from.Write([]byte{1})
		must(t, errors.Join(err, to.SetReadDeadline(time.Now().Add(patience))))
		_, err = to.Read(make([]byte, 1))
		return err
	}

	must(t, f.Block([]string{n2.IP}, []string{lab.HubIP}))
	must(t, send(hub, node, time.Minute))
	if err := send(node, hub, silence); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("sending the blocked way: %v", err)
	}
	must(t, f.Mend())
	must(t, send(node, hub, time.Minute))

	if err := f.Block([]string{"n1"}, []string{lab.HubIP}); err == nil {
		t.Error("Block took a name for an address")
	}
}

func (f fixture) blockWithinNode(t *testing.T) {
	must(t, f.Block([]string{f.podIP(t, "neighbour-0")}, []string{f.podIP(t, "db-0")}))
	if out, _ := f.try(t, "exec", "neighbour-0", "--", "pg_isready", "-t", "2", "-h", serviceIP); !strings.Contains(out, "no response") {
		t.Fatal("the neighbour got through:", out)
	}
	f.sql(t, "select 'others are not blocked'")
	must(t, f.Mend())
	f.kubectl(t, "exec", "neighbour-0", "--", "pg_isready", "-t", "60", "-h", serviceIP)
}

func (f fixture) isolation(t *testing.T) {
	conn := f.connect(t)
	must(t, f.Node("n1").Isolate())
	mustHang(t, conn, "select 1")
	must(t, f.Mend())
	f.sql(t, "select 1")
}

func (f fixture) frozenNode(t *testing.T) {
	conn := f.connect(t)
	must(t, f.Node("n1").Freeze())
	mustHang(t, conn, "select 1")
	must(t, f.Node("n1").Thaw())
	f.sql(t, "select 1")
}

func (f fixture) killedProcess(t *testing.T) {
	conn := f.connect(t)
	_, err := conn.Exec(t.Context(), "begin").ReadAll()
	must(t, err)
	processes, err := f.Processes(t.Context(), namespace, "db-0", "postgres")
	must(t, err)
	backend := slices.IndexFunc(processes, func(p lab.Process) bool { return strings.HasSuffix(p.Command, "idle in transaction") })
	postmaster := slices.IndexFunc(processes, func(p lab.Process) bool { return strings.HasPrefix(p.Command, "postgres -h") })
	if backend < 0 || postmaster < 0 || processes[backend].Parent != processes[postmaster].PID {
		t.Fatalf("no postmaster with a backend in %v", processes)
	}
	must(t, syscall.Kill(processes[backend].PID, syscall.SIGKILL))
	if _, err := conn.Exec(t.Context(), "commit").ReadAll(); err == nil {
		t.Error("a killed backend answered")
	}
	eventually(t, func() error {
		return same(strings.Count(f.kubectl(t, "logs", "db-0"), "ready to accept connections"), 2)
	})
}

func (f fixture) powerLoss(t *testing.T) {
	n1, disk := f.Node("n1"), f.disk(t, "data-db-0")
	f.sql(t, "insert into rows values (4)")
	conn := f.connect(t)
	// The kernel writes a page back once it has been dirty for half a minute.
	unsynced := filepath.Join(disk.Path(), "unsynced")
	must(t, os.WriteFile(unsynced, []byte("only in the cache"), 0o600))
	must(t, n1.PowerOff())
	mustHang(t, conn, "select 1")
	if content, _ := os.ReadFile(unsynced); string(content) == "only in the cache" {
		t.Error("data that was never synced survived")
	}
	if _, err := os.Stat(filepath.Join(disk.Path(), "pg", "PG_VERSION")); err != nil {
		t.Error("the disk of a node that is off:", err)
	}

	archive := filepath.Join(t.TempDir(), "late.tar")
	files := image.NewLayer()
	files.File("/hello", 0o644, nil)
	layer, err := files.Bytes()
	must(t, err)
	must(t, image.Pack(archive, "late:1", v1.Config{}, layer))
	must(t, f.Load(t.Context(), archive))

	must(t, n1.Boot(t.Context()))
	must(t, same(f.sql(t, "select count(*) from rows where id in (1, 3, 4)"), "3"))
	for _, n := range f.Nodes() {
		list, err := n.Enter(t.Context(), "ctr", "--namespace=k8s.io", "images", "list", "--quiet")
		must(t, err)
		if out, err := list.CombinedOutput(); err != nil || !strings.Contains(string(out), "/late:1") {
			t.Errorf("the images of %s: %v\n%s", n.Name, err, out)
		}
	}
}

func (f fixture) drain(t *testing.T) {
	f.kubectl(t, "drain", "n1", "--pod-selector=app=neighbour", "--timeout=2m")
	if _, err := f.Processes(t.Context(), namespace, "neighbour-0", "idle"); err == nil {
		t.Error("the pod still runs")
	}
	f.kubectl(t, "uncordon", "n1")
}

func (f fixture) apiOutage(t *testing.T) {
	list := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := f.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return err
	}
	must(t, f.StopAPI())
	if list() == nil {
		t.Error("the stopped API answers")
	}
	f.sql(t, "insert into rows values (5)")
	must(t, f.StartAPI(t.Context()))
	must(t, list())
}
