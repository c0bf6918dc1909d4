package archive

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgkeel/pgkeel/heal/archiver"
)

// slack behind a buffer lets the decompressor copy in wide steps.
const slack = 64

var buffers = sync.Pool{New: func() any { return new([partSize + slack]byte) }}

func borrow() []byte         { return buffers.Get().(*[partSize + slack]byte)[:partSize] }
func giveBack(buffer []byte) { buffers.Put((*[partSize + slack]byte)(buffer[:partSize+slack])) }

// persist repeats a transfer through an outage, which must not undo hours of work.
func (a *Archive) persist(ctx context.Context, transfer func() error) error {
	for began := time.Now(); ; {
		err := damage(transfer())
		if err == nil || errors.Is(err, archiver.ErrDamaged) || time.Since(began) > a.pace.outage || pause(ctx, a.pace.poll) != nil {
			return err
		}
	}
}

// uploads runs several at once, each from a buffer of its own.
type uploads struct {
	ctx   context.Context
	group *errgroup.Group
}

func (a *Archive) uploads(ctx context.Context) uploads {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(a.width)
	return uploads{ctx, group}
}

// start waits for room, and gives the buffer back afterwards. Its error is that of any upload so far.
func (u uploads) start(buffer []byte, upload func(context.Context) error) error {
	u.group.Go(func() error {
		defer giveBack(buffer)
		return upload(u.ctx)
	})
	return context.Cause(u.ctx)
}

// partWriter cuts a stream into objects. Each is packed on its own, so both directions use every core.
type partWriter struct {
	archive *Archive
	uploads uploads
	key     func(number int) string
	buffer  []byte
	size    int64
	stored  atomic.Int64
}

func (w *partWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if w.buffer == nil {
			w.buffer = borrow()[:0]
		}
		n := min(len(rest), partSize-len(w.buffer))
		w.buffer, rest, w.size = append(w.buffer, rest[:n]...), rest[n:], w.size+int64(n)
		if len(w.buffer) == partSize {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (w *partWriter) flush() error {
	if w.buffer == nil {
		return nil
	}
	part, key := w.buffer, w.key(int((w.size-1)/partSize))
	w.buffer = nil
	return w.uploads.start(part, func(ctx context.Context) error {
		var stored int
		defer func() { w.stored.Add(int64(stored)) }()
		return w.archive.persist(ctx, func() (err error) {
			stored, err = w.archive.store.Pack(ctx, key, part)
			return err
		})
	})
}

// fetch gives a number of objects in order, with the next ones already on their way. Each is valid until the next.
func (a *Archive) fetch(ctx context.Context, count int, key func(number int) string) iter.Seq2[[]byte, error] {
	type fetched struct {
		buffer, content []byte
		err             error
	}
	return func(yield func([]byte, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var coming []chan fetched
		for number := range count {
			for next := number + len(coming); next < count && len(coming) <= a.width; next++ {
				arrival, key := make(chan fetched, 1), key(next)
				coming = append(coming, arrival)
				go func() {
					f := fetched{buffer: borrow()}
					f.err = a.persist(ctx, func() (err error) {
						f.content, err = a.store.Unpack(ctx, key, f.buffer)
						return err
					})
					arrival <- f
				}()
			}
			f := <-coming[0]
			if coming = coming[1:]; !yield(f.content, f.err) || f.err != nil {
				return
			}
			giveBack(f.buffer)
		}
	}
}

// partReader joins what a partWriter cut.
type partReader struct {
	next func() ([]byte, error, bool)
	stop func()
	key  func(number int) string
	rest []byte
	// fetched counts the bytes of the parts so far.
	fetched, size int64
	err           error
}

func (a *Archive) readParts(ctx context.Context, size int64, key func(number int) string) *partReader {
	r := &partReader{key: key, size: size}
	r.next, r.stop = iter.Pull2(a.fetch(ctx, int((size+partSize-1)/partSize), key))
	return r
}

func (r *partReader) Read(p []byte) (int, error) {
	if len(r.rest) == 0 && r.err == nil {
		var more bool
		switch r.rest, r.err, more = r.next(); {
		case !more:
			r.err = io.EOF
		case r.err == nil && int64(len(r.rest)) != min(partSize, r.size-r.fetched):
			r.rest, r.err = nil, archiver.ErrDamaged.Errorf("in the archive, %s is damaged: it has the wrong size", r.key(int(r.fetched/partSize)))
		}
		r.fetched += int64(len(r.rest))
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, r.err
}

// blame gives the reason why the stream broke, if it did, and else takes an error in its content for damage.
func (r *partReader) blame(err error) error {
	if r.err != nil && !errors.Is(r.err, io.EOF) {
		return r.err
	}
	return archiver.ErrDamaged.Errorf("in the archive, %s is damaged: %v", r.key(int(max(r.fetched-1, 0)/partSize)), err)
}
