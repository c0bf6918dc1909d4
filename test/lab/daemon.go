package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// The parts that the calling program plays when the lab runs it again.
const (
	roleFlag        = "--pgkeel-lab-role"
	roleJanitor     = "janitor"
	roleNode        = "node"
	roleProvisioner = "provisioner"
)

var initialized bool

// Init must be the first call in main or TestMain of a program that calls Up. It does not return
// when the lab has started this program as one of its daemons.
func Init() {
	initialized = true
	if len(os.Args) < 3 || os.Args[1] != roleFlag {
		return
	}
	if err := play(os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func play(role string, args []string) error {
	if role == roleJanitor {
		return runJanitor()
	}
	s, err := loadState()
	if err != nil {
		return err
	}
	switch l := newLab(s); role {
	case roleNode:
		return l.Node(args[0]).runInit()
	case roleProvisioner:
		return l.runProvisioner(context.Background())
	}
	return fmt.Errorf("unknown role %q", role)
}

func (l *Lab) program() string { return l.path("pgkeel-lab") }

func (l *Lab) role(role string, args ...string) []string {
	return append([]string{l.program(), roleFlag, role}, args...)
}

// environ is the caller's environment without its proxies, which the lab cannot reach.
func (l *Lab) environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	return append(env, "PATH="+tools.SearchPath(), "KUBECONFIG="+l.Kubeconfig)
}

func (l *Lab) command(ctx context.Context, ns netns, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, Tool("nsenter"), append([]string{"--net=" + string(ns), "--", name}, args...)...)
	cmd.Env = l.environ()
	return cmd
}

var daemonName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]*$`)

// Spawn starts a daemon in the hub's network that lives until Down. It writes to log/<name>.log in Dir.
func (l *Lab) Spawn(name string, argv ...string) error {
	if !daemonName.MatchString(name) || l.Node(name) != nil || len(argv) == 0 {
		return fmt.Errorf("spawning %q: a daemon needs a command and a plain name that no node has", name)
	}
	if _, err := exec.LookPath(Tool(argv[0])); err != nil {
		return err
	}
	return l.spawn(name, l.hub(), argv...)
}

// spawn gives a daemon a cgroup of its own, by which it and all its children are later found, frozen and killed.
func (l *Lab) spawn(name string, ns netns, argv ...string) error {
	group := l.cgroup.child(name)
	if err := group.create(); err != nil {
		return err
	}
	// The shell joins before the daemon starts, so that no child is born outside.
	const join = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"`
	args := slices.Concat([]string{"-ec", join, name}, group.dirs(), []string{"--", "nsenter", "--net=" + string(ns), "--"}, argv)
	if err := l.detach(name, exec.Command("sh", args...)); err != nil {
		return err
	}
	// A daemon that is done at once may never be seen there, which is no error.
	_ = wait.PollUntilContextTimeout(context.Background(), 2*time.Millisecond, 5*time.Second, true,
		func(context.Context) (bool, error) { return group.populated(), nil })
	return nil
}

func (l *Lab) logFile(name string) string { return l.path("log", name+".log") }

func (l *Lab) detach(name string, cmd *exec.Cmd) error {
	log, err := os.OpenFile(l.logFile(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, l.environ()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

const (
	patience     = 3 * time.Minute
	pollInterval = 100 * time.Millisecond
)

// await polls until check passes. It gives up at once if the daemon that it waits for dies.
func (l *Lab) await(ctx context.Context, daemon string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if last = check(ctx); last != nil && !l.cgroup.child(daemon).populated() {
			return false, fmt.Errorf("%s has exited", daemon)
		}
		return last == nil, nil
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("waiting for %s: %w (%w); its log ends:\n%s", daemon, err, last, tail(l.logFile(daemon)))
}

func tail(file string) string {
	data, _ := os.ReadFile(file)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
