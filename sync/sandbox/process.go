package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/render/source"
)

// order is a message to the child: a job, or the answer to its question.
type order struct {
	Build source.Job
	// NewRepository says that what the child has read so far no longer holds.
	NewRepository bool

	Entries []entry
	Data    []byte
	Error   string
}

// question is a message from the child: a directory to list, a file to read, or the result.
type question struct {
	List, Read string
	Built      source.Built
}

// repository lets several children ask about a file system that is for one goroutine at a time.
type repository struct {
	mu sync.Mutex
	fs.FS
}

func (r *repository) list(dir string) ([]entry, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, err := fs.ReadDir(r.FS, dir)
	entries := make([]entry, len(found))
	for i, e := range found {
		entries[i] = entry{e.Name(), e.Type()}
	}
	return entries, err
}

// read sends enough of a large file for the child to refuse it.
func (r *repository) read(name string) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, err := r.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, source.MaxFileSize+1))
}

// task is a job on a repository, with the files that kustomize has asked for so far.
type task struct {
	job source.Job
	in  *repository

	mu    sync.Mutex
	reads []string
}

func (t *task) inputs() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(append([]string{t.job.Kustomization}, t.reads...))))
}

func (t *task) failure(format string, args ...any) source.Built {
	inputs := t.inputs()
	return source.Built{Inputs: inputs, Looked: inputs, Problem: &source.Problem{File: t.job.Kustomization, Message: fmt.Sprintf(format, args...)}}
}

// process is the parent's side of a child. The zero value is ready, and starts one when it is first needed.
type process struct {
	child   *exec.Cmd
	send    *gob.Encoder
	receive *gob.Decoder
	// known is the repository whose listings the child holds.
	known *repository
}

func (p *process) start() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(program, Command)
	child.Env = []string{}
	input, err := child.StdinPipe()
	if err != nil {
		return err
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("starting kustomize: %w", err)
	}
	*p = process{child: child, send: gob.NewEncoder(input), receive: gob.NewDecoder(output)}
	return nil
}

func (p *process) stop() {
	if p.child != nil {
		_ = p.child.Process.Kill() // it may have ended already
		_ = p.child.Wait()
		*p = process{}
	}
}

var errOvertime = errors.New("the time for the build is up")

// build makes a crash the job's own fault. It fails with errOvertime at the limit.
func (p *process) build(ctx context.Context, t *task, limit time.Duration) (source.Built, error) {
	used := p.child != nil
	if !used {
		if err := p.start(); err != nil {
			return source.Built{}, err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errOvertime)
	defer cancel()
	child := p.child.Process
	defer context.AfterFunc(ctx, func() { _ = child.Kill() })()

	built, err := p.converse(t)
	if err == nil {
		return built, nil
	}
	switch p.stop(); {
	case ctx.Err() != nil:
		return built, context.Cause(ctx)
	case used:
		return p.build(ctx, t, limit) // the child may have died of something earlier
	}
	return t.failure("kustomize crashed on it, or needed more than %d MiB", maxMemory>>20), nil
}

func (p *process) converse(t *task) (source.Built, error) {
	next := order{Build: t.job, NewRepository: p.known != t.in}
	for p.known = t.in; ; {
		if err := p.send.Encode(next); err != nil {
			return source.Built{}, err
		}
		var q question
		if err := p.receive.Decode(&q); err != nil {
			return source.Built{}, err
		}
		var err error
		switch next = (order{}); {
		case q.List != "":
			next.Entries, err = t.in.list(q.List)
		case q.Read != "":
			t.mu.Lock()
			t.reads = append(t.reads, q.Read)
			t.mu.Unlock()
			next.Data, err = t.in.read(q.Read)
		default:
			return q.Built, nil
		}
		if err != nil {
			next.Error = err.Error()
		}
	}
}
