package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

const (
	defaultNodes = 4
	maxNodes     = 32
)

// Options describe the lab to bring up.
type Options struct {
	Nodes    int       // 4 by default
	Images   []string  // archives to load into every node
	Keep     bool      // outlive this process
	Progress io.Writer // may be nil
}

// Up installs what is missing, starts a lab and waits until it can run pods. Unless it is kept, the lab
// ends with this process, however that ends. The program must have called Init.
func Up(ctx context.Context, o Options) (*Lab, error) {
	o.Nodes = cmp.Or(o.Nodes, defaultNodes)
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	if err := o.validate(); err != nil {
		return nil, err
	}
	if err := Install(ctx, o.Progress); err != nil {
		return nil, err
	}
	s, err := claimMachine(o.Nodes)
	if err != nil {
		return nil, err
	}
	l := newLab(s)
	if err = l.start(ctx, o); err == nil && o.Keep {
		s.Kept = true
		err = s.save()
	}
	if err != nil {
		return nil, errors.Join(err, Down())
	}
	return l, nil
}

func (o Options) validate() error {
	if !initialized {
		return errors.New("call lab.Init first in main or TestMain")
	}
	if o.Nodes < 1 || o.Nodes > maxNodes {
		return fmt.Errorf("a lab has 1 to %d nodes, not %d", maxNodes, o.Nodes)
	}
	for _, dir := range []string{"/run/", "/var/lib/", "/var/log/"} {
		if strings.HasPrefix(tools.Home(), dir) {
			return fmt.Errorf("PGKEEL_LAB cannot be below %s, because each node has its own", dir)
		}
	}
	for _, archive := range o.Images {
		if _, err := os.Stat(archive); err != nil {
			return fmt.Errorf("image archive: %w", err)
		}
	}
	return nil
}

// Attach returns the lab that is up, or ErrDown.
func Attach() (*Lab, error) {
	s, err := loadState()
	if err != nil {
		return nil, err
	}
	if err := Check(); err != nil {
		return nil, err
	}
	if !s.alive() {
		return nil, ErrDown
	}
	l := newLab(s)
	if err := l.connect(); err != nil {
		return nil, err
	}
	return l, nil
}

// ownership keeps ownerFile locked. It is only touched while turnFile is locked.
var ownership *os.File

func runDir() string { return filepath.Join(tools.Home(), "run") }

// claimMachine records the new lab before any of it exists, so that all of it can be found after a crash.
func claimMachine(nodes int) (state, error) {
	turn, err := tools.Lock(turnFile)
	if err != nil {
		return state{}, err
	}
	defer turn.Close()
	if old, err := loadState(); err == nil && old.alive() {
		return state{}, fmt.Errorf("a lab is already up (started by process %d) and a machine has room for one: "+
			"stop it with `go run ./test/cmd/lab down`", old.Owner)
	}
	if err := tearDown(); err != nil {
		return state{}, err
	}
	s := state{Version: stateVersion, Dir: runDir(), Nodes: nodes, Owner: os.Getpid()}
	if s.Cgroup, err = labCgroup(); err != nil {
		return s, err
	}
	if err := os.Mkdir(stateDir, 0o755); err != nil {
		return s, err
	}
	if ownership, err = tools.Lock(ownerFile); err != nil {
		return s, err
	}
	return s, s.save()
}

func (l *Lab) start(ctx context.Context, o Options) error {
	began := time.Now()
	fmt.Fprintf(o.Progress, "Starting Kubernetes with %d nodes\n", o.Nodes)
	for _, step := range []func() error{
		l.createDir, l.startJanitor, l.createCgroup, l.createHub, l.shareVolumes, l.writeCredentials, l.connect,
	} {
		if err := step(); err != nil {
			return err
		}
	}

	first, firstCtx := errgroup.WithContext(ctx)
	first.Go(func() error { return l.startControlPlane(firstCtx) })
	first.Go(func() error { return l.seedStores(firstCtx, o.Images) })
	if err := first.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(o.Progress, "The API answers and the images are loaded (%.0f s)\n", time.Since(began).Seconds())

	rest, restCtx := errgroup.WithContext(ctx)
	rest.Go(func() error { return l.awaitControlPlane(restCtx) })
	for _, n := range l.nodes {
		rest.Go(func() error { return n.Boot(restCtx) })
	}
	if err := rest.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(o.Progress, "All nodes are ready (%.0f s)\n", time.Since(began).Seconds())
	return nil
}

// createDir also copies this program, because `go run` and `go test` delete theirs while a kept lab still needs it.
func (l *Lab) createDir() error {
	for _, dir := range []string{"log", "net", "volumes"} {
		if err := os.MkdirAll(l.path(dir), 0o755); err != nil {
			return err
		}
	}
	return tools.Run(context.Background(), "cp", fmt.Sprintf("/proc/%d/exe", os.Getpid()), l.program())
}

// createCgroup weighs the lab as one process for each of its machines. Otherwise one compiler would get as much CPU as all of it.
func (l *Lab) createCgroup() error {
	if err := l.cgroup.create(); err != nil {
		return err
	}
	const hubDaemons = 4
	if err := l.cgroup.weigh(len(l.nodes) + hubDaemons); err != nil {
		return err
	}
	return l.cgroup.delegate()
}
