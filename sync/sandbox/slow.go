package sandbox

import (
	"context"
	"sync"

	"github.com/pgkeel/pgkeel/render/source"
)

// slowLane runs, one at a time, the jobs that Load did not wait for.
type slowLane struct {
	jobs    map[source.Job]*slowJob
	turn    sync.Mutex
	running sync.WaitGroup
}

type slowJob struct {
	*task
	cancel context.CancelFunc
	// built is set when done is closed.
	done  chan struct{}
	built source.Built
	// wanted says that the Load under way has asked for it.
	wanted bool
}

func (l *slowLane) add(s *Sandbox, t *task) {
	ctx, cancel := context.WithCancel(context.Background())
	j := &slowJob{task: t, cancel: cancel, done: make(chan struct{}), wanted: true}
	if l.jobs == nil {
		l.jobs = map[source.Job]*slowJob{}
	}
	l.jobs[t.job] = j
	l.running.Go(func() {
		l.turn.Lock()
		defer l.turn.Unlock()
		if ctx.Err() != nil {
			return
		}
		var p process
		defer p.stop()
		built, err := s.finish(ctx, &p, t)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			built = t.failure("%v", err)
		}
		j.built = built
		close(j.done)
		s.Finished()
	})
}

// result is what has become of the same job on an earlier repository, as long as its files are the same.
func (l *slowLane) result(t *task) (source.Built, bool) {
	j := l.jobs[t.job]
	if j == nil {
		return source.Built{}, false
	}
	built := source.Built{Pending: true, Inputs: j.inputs(), Looked: j.inputs()}
	select {
	case <-j.done:
		built = j.built
	default:
	}
	same := source.Same(j.in.FS, t.in.FS, built.Looked)
	if j.wanted = same && built.Pending; !j.wanted {
		l.drop(j)
	}
	return built, same
}

func (l *slowLane) drop(j *slowJob) {
	j.cancel()
	delete(l.jobs, j.job)
}

// sweep ends the jobs that the last Load had no use for.
func (l *slowLane) sweep() {
	for _, j := range l.jobs {
		if !j.wanted {
			l.drop(j)
		}
		j.wanted = false
	}
}

func (l *slowLane) close() {
	for _, j := range l.jobs {
		l.drop(j)
	}
	l.running.Wait()
}
