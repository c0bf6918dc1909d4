// Package sandbox owns the process in which kustomize runs. A few lines of patches can make kustomize double a
// document until memory ends, and Go can stop neither that nor a loop, except by ending the process.
package sandbox

import (
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"time"

	"github.com/pgkeel/pgkeel/render/source"
)

// Command is the one argument with which the program starts itself again. It must then call Serve.
const Command = "kustomize"

// The limits of one kustomization.
const (
	defaultTimeout = time.Minute
	maxMemory      = 512 << 20
)

// order is a message to the child: a kustomization to build, or the answer to its question.
type order struct {
	Build string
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

// Sandbox reads repositories, one at a time. The zero value is ready. The child is started when it is first needed,
// and is kept, because kustomize is slow to warm up.
type Sandbox struct {
	// Timeout replaces the default limit for one kustomization.
	Timeout time.Duration

	child   *exec.Cmd
	send    *gob.Encoder
	receive *gob.Decoder
}

// Load is source.Load, with a kustomization that crashes or never ends failing only itself.
func (s *Sandbox) Load(ctx context.Context, repository fs.FS, dir string) (*source.Contents, error) {
	return source.Load(repository, dir, &builder{Sandbox: s, ctx: ctx, repository: repository})
}

// Close ends the child.
func (s *Sandbox) Close() {
	if s.child != nil {
		_ = s.child.Process.Kill() // it may have ended already
		_ = s.child.Wait()
		s.child = nil
	}
}

func (s *Sandbox) start() error {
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
	s.child, s.send, s.receive = child, gob.NewEncoder(input), gob.NewDecoder(output)
	return nil
}

// builder lasts for one Load.
type builder struct {
	*Sandbox
	ctx        context.Context
	repository fs.FS
	// begun says that the child has been told of this repository.
	begun bool
}

func (b *builder) Build(kustomization string) (source.Built, error) {
	used := b.child != nil
	if !used {
		if err := b.start(); err != nil {
			return source.Built{}, err
		}
	}
	timeout := cmp.Or(b.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeout(b.ctx, timeout)
	defer cancel()
	process := b.child.Process
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()

	built, err := b.converse(order{Build: kustomization, NewRepository: !b.begun})
	b.begun = true
	if err == nil {
		return built, nil
	}
	b.Close()
	message := fmt.Sprintf("kustomize crashed on it, or needed more than %d MiB", maxMemory>>20)
	switch {
	case ctx.Err() != nil:
		message = fmt.Sprintf("kustomize did not finish it within %s", timeout)
	case used:
		return b.Build(kustomization) // the child may have died of something earlier
	}
	return source.Built{Problem: &source.Problem{File: kustomization, Message: message}}, b.ctx.Err()
}

func (b *builder) converse(next order) (source.Built, error) {
	for {
		if err := b.send.Encode(next); err != nil {
			return source.Built{}, err
		}
		var q question
		if err := b.receive.Decode(&q); err != nil {
			return source.Built{}, err
		}
		var err error
		switch next = (order{}); {
		case q.List != "":
			next.Entries, err = b.list(q.List)
		case q.Read != "":
			next.Data, err = b.read(q.Read)
		default:
			return q.Built, nil
		}
		if err != nil {
			next.Error = err.Error()
		}
	}
}

func (b *builder) list(dir string) ([]entry, error) {
	found, err := fs.ReadDir(b.repository, dir)
	entries := make([]entry, len(found))
	for i, e := range found {
		entries[i] = entry{e.Name(), e.Type()}
	}
	return entries, err
}

// read sends enough of a large file for the child to refuse it.
func (b *builder) read(name string) ([]byte, error) {
	file, err := b.repository.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, source.MaxFileSize+1))
}
