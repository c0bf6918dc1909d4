// Package archiver owns how the agent asks for work on a bucket. Each job is one run of the program pgkeel-archiver,
// so that the agent carries no cloud library and a hung store holds nothing that cannot be killed.
package archiver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
)

// grace is how long a cancelled restore gets to end its PostgreSQL. Any other job is killed at once.
const grace = 2 * time.Second

// Client reaches one cluster's archive. Its methods return when their context ends, whatever the store does, and
// call their callbacks on the caller's goroutine.
type Client struct {
	// Program is the path of pgkeel-archiver.
	Program string `json:"-"`
	// Bin is the directory of PostgreSQL's programs. If it is empty, they are on PATH.
	Bin     string        `json:"bin,omitempty"`
	Cluster names.Cluster `json:"cluster"`
	Store   bucket.Store  `json:"store"`
	Keys    bucket.Keys   `json:"keys"`
	// Memory is the container's limit in bytes, if it has one.
	Memory int64 `json:"memory,omitempty"`
}

// Survey lists the lives of the cluster's name. A store that does not answer is an error, never an empty list.
func (c Client) Survey(ctx context.Context) (Survey, error) {
	reply, err := c.run(ctx, Request{}, nil, nil)
	return reply.Survey, err
}

// Feeder hands the latest Feed to Ship. Its zero value is ready, and it may serve one Ship after another.
type Feeder struct {
	once   sync.Once
	latest chan Feed
}

// Feeds gives each Feed that no later one has replaced.
func (f *Feeder) Feeds() <-chan Feed {
	f.once.Do(func() { f.latest = make(chan Feed, 1) })
	return f.latest
}

// Feed never blocks. Call it about once a second, also when nothing has changed.
func (f *Feeder) Feed(feed Feed) {
	for stale := f.Feeds(); ; {
		select {
		case f.latest <- feed:
			return
		case <-stale:
		}
	}
}

// Ship archives a primary's WAL as far as it is fed, and reports each change of status. It outlasts a failing store,
// and returns only when the context ends, the program dies, or the store's settings make no sense.
func (c Client) Ship(ctx context.Context, source Source, feeder *Feeder, report func(Status)) error {
	_, err := c.run(ctx, Request{Ship: &source}, feeder.Feeds(), func(r Reply) { report(*r.Status) })
	return err
}

// Drain archives the rest of a stopped primary's WAL up to end, its last unfinished segment included. The life's
// window then ends at the time of the call.
func (c Client) Drain(ctx context.Context, source Source, history record.History, end record.LSN) error {
	_, err := c.run(ctx, Request{Drain: &DrainJob{source, Feed{History: history, Safe: end, At: time.Now()}}}, nil, nil)
	return err
}

// Backup takes a base backup, and returns once the WAL that it needs is archived too.
func (c Client) Backup(ctx context.Context, job BackupJob, progress func(Progress)) (Backup, error) {
	reply, err := c.run(ctx, Request{Backup: &job}, nil, func(r Reply) { progress(*r.Progress) })
	return reply.Backup, err
}

// Prune deletes what the life and its ancestors no longer need, and gives what is left of the life.
func (c Client) Prune(ctx context.Context, life bucket.Life, keep bucket.Keep) (Life, error) {
	reply, err := c.run(ctx, Request{Prune: &PruneJob{life, keep}}, nil, nil)
	return reply.Life, err
}

// Restore makes a data directory. Where no backup will do, it fails quickly with ErrRefused.
func (c Client) Restore(ctx context.Context, job RestoreJob, progress func(Progress)) (Restored, error) {
	reply, err := c.run(ctx, Request{Restore: &job}, nil, func(r Reply) { progress(*r.Progress) })
	return reply.Restored, err
}

func (c Client) run(ctx context.Context, request Request, feeds <-chan Feed, news func(Reply)) (Reply, error) {
	request.Client = c
	cmd := exec.CommandContext(ctx, c.Program, ServeCommand)
	var complaint firstLine
	cmd.Stderr, cmd.WaitDelay = &complaint, grace
	input, err := cmd.StdinPipe()
	if err != nil {
		return Reply{}, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return Reply{}, err
	}
	if request.Restore != nil {
		cmd.Cancel = input.Close
	}
	if err := cmd.Start(); err != nil {
		return Reply{}, err
	}
	ended := make(chan struct{})
	defer close(ended)
	go send(input, request, feeds, ended)

	outcome := receive(output, news)
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return Reply{}, context.Cause(ctx)
	case !outcome.Done:
		return Reply{}, fmt.Errorf("the archiver died: %v %s", err, &complaint)
	case outcome.Failure != nil:
		return Reply{}, outcome.Failure
	}
	return outcome, nil
}

func send(input io.Writer, request Request, feeds <-chan Feed, ended <-chan struct{}) {
	encoder := json.NewEncoder(input)
	for err := encoder.Encode(request); err == nil; { // a program that does not read has died, which Wait tells
		select {
		case feed := <-feeds:
			err = encoder.Encode(feed)
		case <-ended:
			return
		}
	}
}

func receive(output io.Reader, news func(Reply)) Reply {
	for decoder := json.NewDecoder(output); ; {
		var reply Reply
		if decoder.Decode(&reply) != nil || reply.Done {
			return reply
		}
		news(reply)
	}
}

// firstLine keeps the beginning of what a program prints, which for a crash is the cause.
type firstLine struct{ strings.Builder }

func (f *firstLine) Write(p []byte) (int, error) {
	if f.Len() == 0 {
		line, _, _ := strings.Cut(string(p), "\n")
		f.WriteString(line)
	}
	return len(p), nil
}
