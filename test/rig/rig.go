// Package rig sets pgkeel up on the lab as a user would, with a Git server and the Helm chart, and gives the suites
// handles on its clusters. It sees pgkeel only from outside: through Git, Kubernetes and PostgreSQL.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
	"github.com/pgkeel/pgkeel/test/s3"
)

// Options say what a suite needs of the rig.
type Options struct {
	// Majors are the versions of PostgreSQL to load images of.
	Majors []int
	// Keep leaves a lab that Open brought up running after Close.
	Keep bool
	// Reload puts the latest image and chart into a lab that is already installed, and restarts what ran the old.
	Reload bool
	// Build is what to install. The default is charts/pgkeel and what `make image` wrote.
	Build Build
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
	// Build is the one that Open installed, and Tag that of its image.
	Build Build
	Tag   string
	// Patience, if set, shortens every longer wait.
	Patience time.Duration

	progress io.Writer
	majors   []int
	owned    bool

	storing sync.Mutex
	s3      *s3.Server
	s3Dir   string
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
	r := &Rig{Root: root, progress: o.Progress, majors: o.Majors, Build: Build{
		Chart: cmp.Or(o.Build.Chart, filepath.Join(root, "charts", "pgkeel")),
		Image: cmp.Or(o.Build.Image, filepath.Join(root, "dist", "pgkeel-image.tar")),
	}}
	if err := checkSite(); err != nil {
		return nil, err
	}
	name, _, err := image.Identify(r.Build.Image)
	if err != nil && !o.Bare {
		return nil, fmt.Errorf("run `make image` first: %w", err)
	}
	_, r.Tag, _ = strings.Cut(name, ":")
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

// Close ends the store, and takes down a lab that was brought up for this run only.
func (r *Rig) Close() error {
	if !r.owned {
		return r.closeStore()
	}
	r.say("taking the lab down")
	return errors.Join(lab.Down(), r.closeStore())
}

// ReplaceLab destroys Kubernetes with its nodes and volumes, and brings up a new one with no pgkeel. Only the
// repository and the store are as before.
func (r *Rig) ReplaceLab(ctx context.Context) error {
	if !r.owned {
		return errors.New("this would destroy a lab that is kept: take it down first")
	}
	repositories, refuge := filepath.Join(r.Lab.Dir, "git"), filepath.Join(tools.Home(), "refuge")
	if err := errors.Join(os.RemoveAll(refuge), os.Rename(repositories, refuge), lab.Down()); err != nil {
		return err
	}
	fresh, err := lab.Up(ctx, lab.Options{Progress: r.progress})
	if err != nil {
		return err
	}
	if err := os.Rename(refuge, repositories); err != nil {
		return err
	}
	r.Lab = fresh
	return r.equip(ctx, Options{Majors: r.majors, Bare: true})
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
		if err := r.LoadImage(ctx, fmt.Sprintf("postgres:%d", major)); err != nil {
			return err
		}
	}
	if o.Bare {
		return nil
	}
	return r.install(ctx, o.Reload)
}

// LoadImage builds and loads one of the lab's images, unless this lab has it.
func (r *Rig) LoadImage(ctx context.Context, tag string) error {
	archive, err := lab.Image(ctx, tag)
	if err != nil {
		return err
	}
	return r.LoadOnce(ctx, archive)
}

// LoadOnce loads an archive's image, unless it is the one that this lab has under that name.
func (r *Rig) LoadOnce(ctx context.Context, archive string) error {
	tag, id, err := image.Identify(archive)
	if err != nil {
		return err
	}
	mark := filepath.Join(r.Lab.Dir, "loaded", url.PathEscape(tag))
	return tools.Cache(mark, []string{id}, func() error {
		r.say("loading the image %s", tag)
		return errors.Join(r.Lab.Load(ctx, archive), os.WriteFile(mark, nil, 0o600))
	})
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
