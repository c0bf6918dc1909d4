// Package sandbox owns the processes in which kustomize runs. A few lines of patches can make kustomize double a
// document until memory ends, and Go can stop neither that nor a loop, except by ending the process.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/render/source"
)

// Command is the one argument with which the program starts itself again. It must then call Serve.
const Command = "kustomize"

// The limits of one kustomization.
const (
	defaultTimeout = time.Minute
	maxMemory      = 512 << 20
)

// A further child is worth its start for jobsPerChild jobs.
const (
	maxChildren  = 4
	jobsPerChild = 16
)

// Sandbox reads repositories, one at a time, and builds only what differs from the last. The zero value is ready.
// One child is kept between loads, because kustomize is slow to warm up.
type Sandbox struct {
	// Timeout replaces the default limit for one kustomization.
	Timeout time.Duration
	// Patience, unless zero, is how long Load waits for one kustomization. One that takes longer is Pending: it
	// goes on in the background, and a Load after Finished has been called has its result. Repositories must
	// then be safe for concurrent use.
	Patience time.Duration
	Finished func()

	cache source.Cache
	kept  process
	slow  slowLane
}

// Load is source.Load, with a kustomization that crashes or never ends failing only itself.
func (s *Sandbox) Load(ctx context.Context, fsys fs.FS, dir string) (*source.Contents, error) {
	defer s.slow.sweep()
	return s.cache.Load(fsys, dir, builder{s, ctx, &repository{FS: fsys}})
}

// Close ends the children.
func (s *Sandbox) Close() {
	s.kept.stop()
	s.slow.close()
}

// finish gives a job all of its time.
func (s *Sandbox) finish(ctx context.Context, p *process, t *task) (source.Built, error) {
	timeout := cmp.Or(s.Timeout, defaultTimeout)
	built, err := p.build(ctx, t, timeout)
	if errors.Is(err, errOvertime) {
		return t.failure("kustomize did not finish it within %s", timeout), nil
	}
	return built, err
}

// builder lasts for one Load.
type builder struct {
	*Sandbox
	ctx context.Context
	in  *repository
}

func (b builder) Build(jobs []source.Job) ([]source.Built, error) {
	if b.Patience == 0 {
		return b.buildAll(jobs)
	}
	// With the slow lane that makes two children, which is what the container's memory allows for.
	results := make([]source.Built, len(jobs))
	for i, job := range jobs {
		var err error
		if results[i], err = b.buildOrDefer(&task{job: job, in: b.in}); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (b builder) buildOrDefer(t *task) (source.Built, error) {
	if built, ok := b.slow.result(t); ok {
		return built, nil
	}
	built, err := b.kept.build(b.ctx, t, b.Patience)
	if errors.Is(err, errOvertime) {
		b.slow.add(b.Sandbox, t)
		return source.Built{Pending: true, Inputs: t.inputs()}, nil
	}
	return built, err
}

func (b builder) buildAll(jobs []source.Job) ([]source.Built, error) {
	results := make([]source.Built, len(jobs))
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(b.ctx)
	for child := range min(runtime.GOMAXPROCS(0), maxChildren, 1+len(jobs)/jobsPerChild) {
		group.Go(func() (err error) {
			p := &b.kept
			if child > 0 {
				p = &process{}
				defer p.stop()
			}
			for i := taken.Add(1) - 1; int(i) < len(jobs) && err == nil; i = taken.Add(1) - 1 {
				results[i], err = b.finish(ctx, p, &task{job: jobs[i], in: b.in})
			}
			return err
		})
	}
	return results, group.Wait()
}
