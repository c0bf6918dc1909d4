// Package rig sets pgkeel up on the lab as a user would, with a Git server and the Helm chart, and gives the suites
// handles on its clusters. It sees pgkeel only from outside: through Git, Kubernetes and PostgreSQL.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/pgkeel/pgkeel/test/lab"
)

// Options say what a suite needs of the rig.
type Options struct {
	// Majors are the versions of PostgreSQL to load images of.
	Majors []int
	// Keep leaves a lab that Open brought up running after Close.
	Keep bool
	// Reload puts the latest image and chart into a lab that is already installed, and restarts what ran the old.
	Reload bool
	// Bare leaves pgkeel out.
	Bare bool
	// Progress is told what takes time.
	Progress io.Writer
}

// Rig is a lab with a Git server and pgkeel on it.
type Rig struct {
	Lab *lab.Lab
	Git *Git
	// Kube is an administrator's client with no rate limit, because the rig polls.
	Kube kubernetes.Interface
	// Root is the checkout of pgkeel.
	Root string
	// Patience, if set, shortens every longer wait.
	Patience time.Duration

	progress io.Writer
	owned    bool
}

// Init must come first in main or TestMain: the lab and the Git server are this same binary, run again.
func Init() {
	lab.Init()
	serveGitIfAsked()
}

// Open brings up a lab and installs pgkeel. If a lab is up already, it adds what that one lacks and Close leaves it.
func Open(ctx context.Context, o Options) (*Rig, error) {
	root, err := checkout()
	if err != nil {
		return nil, err
	}
	r := &Rig{Root: root, progress: o.Progress}
	if _, err := os.Stat(r.image()); err != nil && !o.Bare {
		return nil, fmt.Errorf("run `make image` first: %w", err)
	}
	if r.Lab, err = lab.Attach(); errors.Is(err, lab.ErrDown) {
		r.Lab, err = lab.Up(ctx, lab.Options{Keep: o.Keep, Progress: o.Progress})
		r.owned = !o.Keep
	}
	if err != nil {
		return nil, err
	}
	if err := r.equip(ctx, o); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Close takes down a lab that was brought up for this run only.
func (r *Rig) Close() error {
	if !r.owned {
		return nil
	}
	r.say("taking the lab down")
	return lab.Down()
}

// Kept says whether the lab outlives Close.
func (r *Rig) Kept() bool { return !r.owned }

func (r *Rig) equip(ctx context.Context, o Options) (err error) {
	config := rest.CopyConfig(r.Lab.Config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	if r.Kube, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	r.say("serving a Git repository at %s", GitURL)
	if r.Git, err = r.openGit(ctx); err != nil {
		return err
	}
	for _, major := range o.Majors {
		r.say("loading the image postgres:%d", major)
		archive, err := lab.PostgresImage(ctx, major)
		if err != nil {
			return err
		}
		if err := r.LoadOnce(ctx, archive); err != nil {
			return err
		}
	}
	if o.Bare {
		return nil
	}
	return r.install(ctx, o.Reload)
}

// LoadOnce loads an image that never changes, unless this lab has had it.
func (r *Rig) LoadOnce(ctx context.Context, archive string) error {
	mark := filepath.Join(r.Lab.Dir, "loaded-"+filepath.Base(archive))
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	if err := r.Lab.Load(ctx, archive); err != nil {
		return err
	}
	return os.WriteFile(mark, nil, 0o600)
}

// Kubectl runs kubectl as the administrator, and returns what it printed.
func (r *Rig) Kubectl(ctx context.Context, args ...string) (string, error) {
	return Output(r.Lab.Command(ctx, lab.Tool("kubectl"), args...))
}

// Apply applies manifests.
func (r *Rig) Apply(ctx context.Context, manifests string) error {
	cmd := r.Lab.Command(ctx, lab.Tool("kubectl"), "apply", "--filename=-")
	cmd.Stdin = strings.NewReader(manifests)
	_, err := Output(cmd)
	return err
}

// Output runs a command and returns its output, trimmed. An error quotes the command and its complaint.
func Output(cmd *exec.Cmd) (string, error) {
	var complaint strings.Builder
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(complaint.String()))
	}
	return strings.TrimSpace(string(out)), err
}

func (r *Rig) say(format string, args ...any) {
	_, _ = fmt.Fprintf(r.progress, format+"\n", args...)
}

func checkout() (string, error) {
	module, err := Output(exec.Command("go", "env", "GOMOD"))
	if err == nil && filepath.Base(module) != "go.mod" {
		err = errors.New("run this from within pgkeel's checkout")
	}
	return filepath.Dir(module), err
}
