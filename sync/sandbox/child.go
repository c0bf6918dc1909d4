package sandbox

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/pgkeel/pgkeel/render/source"
)

// Serve is the child's side. It returns when the parent goes away.
func Serve(input io.Reader, output io.Writer) error {
	// Garbage is collected well before it could count against the limit.
	debug.SetMemoryLimit(maxMemory * 3 / 4)
	// kustomize makes much garbage and keeps little. What it has used goes back once it is idle.
	debug.SetGCPercent(300)
	debug.SetMaxStack(maxMemory / 8)
	p := parent{gob.NewEncoder(output), gob.NewDecoder(input)}
	kustomize := source.NewKustomize(p)
	idle := time.AfterFunc(time.Second, debug.FreeOSMemory)
	for {
		var next order
		if err := p.receive.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if next.NewRepository {
			kustomize = source.NewKustomize(p)
		}
		idle.Stop()
		done := make(chan struct{})
		go watchMemory(done)
		built := kustomize.Run(next.Build)
		close(done)
		idle.Reset(time.Second)
		if err := p.send.Encode(question{Built: built}); err != nil {
			return err
		}
	}
}

// watchMemory ends the process before the container's limit would end the parent with it.
func watchMemory(done <-chan struct{}) {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-done:
			return
		case <-tick:
		}
		if metrics.Read(heap); heap[0].Value.Uint64() > maxMemory {
			os.Exit(1)
		}
	}
}

// parent is the repository as the child sees it.
type parent struct {
	send    *gob.Encoder
	receive *gob.Decoder
}

func (p parent) ask(q question) (answer order, err error) {
	if err = p.send.Encode(q); err == nil {
		err = p.receive.Decode(&answer)
	}
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer, err
}

func (p parent) ReadDir(name string) ([]fs.DirEntry, error) {
	answer, err := p.ask(question{List: name})
	entries := make([]fs.DirEntry, len(answer.Entries))
	for i, e := range answer.Entries {
		entries[i] = e
	}
	return entries, err
}

func (p parent) Open(name string) (fs.File, error) {
	answer, err := p.ask(question{Read: name})
	return file{io.NopCloser(bytes.NewReader(answer.Data))}, err
}

type file struct{ io.ReadCloser }

func (file) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

type entry struct {
	Base string
	Mode fs.FileMode
}

func (e entry) Name() string               { return e.Base }
func (e entry) IsDir() bool                { return e.Mode.IsDir() }
func (e entry) Type() fs.FileMode          { return e.Mode }
func (e entry) Info() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }
