package controller

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/remote"
	"github.com/pgkeel/pgkeel/sync/sandbox"
)

const (
	// sourcePatience is how many polls in a row must fail to read the source branch before that is committed.
	sourcePatience = 3
	// buildPatience is how long one kustomization may keep the others waiting.
	buildPatience = 2 * time.Second
)

// reading is what the reader has made of the source branch.
type reading struct {
	// contents is nil until the branch has been read, and while it does not exist.
	contents *source.Contents
	revision string
	// lineage grows whenever the branch is not proven to have only moved forwards.
	lineage int
	// fault says why the tip is not what was read, and attempts how often in a row that has happened.
	fault    error
	attempts int
}

// reader is the goroutine that fetches and builds the source branch, so that neither holds up a status commit.
type reader struct {
	*fleet
	reading
	// listings carries each poll's listing, or nil if the reader is to make its own.
	listings chan *remote.Listing
	// fetched is the tip last fetched, and loaded the last that was also trusted and read.
	fetched, loaded *remote.Snapshot
	// tried is the head last seen, whether or not it could be fetched.
	tried   string
	sandbox sandbox.Sandbox
	// upToDate is when the tip was last found to be what had been read.
	upToDate atomic.Pointer[time.Time]
}

func newReader(f *fleet) *reader {
	r := &reader{fleet: f, listings: make(chan *remote.Listing, 1), fetched: remote.Unborn(), loaded: remote.Unborn()}
	r.upToDate.Store(new(time.Now()))
	return r
}

// offer replaces a listing that the reader has not got to.
func (r *reader) offer(listing *remote.Listing) {
	select {
	case stale := <-r.listings:
		if stale != nil {
			stale.Close()
		}
	default:
	}
	r.listings <- listing
}

func (r *reader) run(ctx context.Context, publish func(reading)) {
	finished := make(chan struct{}, 1)
	r.sandbox.Patience, r.sandbox.Finished = buildPatience, func() { signal(finished) }
	defer r.sandbox.Close()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case listing := <-r.listings:
			if r.fault = r.read(ctx, listing); r.fault == nil {
				r.attempts = 0
				r.upToDate.Store(new(time.Now()))
			} else {
				r.attempts++
			}
		case <-finished:
			if r.contents == nil {
				continue
			} else if err := r.load(ctx, r.loaded); err != nil {
				r.fault = err
			}
		}
		if ctx.Err() == nil {
			publish(r.reading)
		}
	}
}

func (r *reader) fetch(ctx context.Context, listing *remote.Listing) (tip *remote.Snapshot, err error) {
	if listing == nil {
		if listing, err = r.remote.List(ctx); err != nil {
			return nil, err
		}
	}
	defer listing.Close()
	head := listing.Heads[r.Branch]
	if head == r.tried && errors.Is(r.fault, remote.ErrPastLimits) {
		return nil, r.fault
	}
	r.tried = head
	return listing.Fetch(ctx, r.Branch, r.fetched)
}

func (r *reader) read(ctx context.Context, listing *remote.Listing) error {
	tip, err := r.fetch(ctx, listing)
	if err != nil {
		return err
	}
	switch r.fetched = tip; tip.Revision() {
	case "":
		r.contents, r.revision, r.loaded = nil, "", tip
		return fmt.Errorf("branch %s does not exist", r.Branch)
	case r.revision:
		return nil
	}
	if r.Verify {
		if err := r.remote.Verify(tip); err != nil {
			r.attempts = sourcePatience // waiting will not change it
			return fmt.Errorf("%s: %w", r.Branch, err)
		}
	}
	before := r.loaded
	if err := r.load(ctx, tip); err != nil {
		return err
	}
	if !r.remote.Descends(ctx, tip, before) {
		r.lineage++
	}
	r.Log.Info("read the source branch", "revision", r.revision, "clusters", len(r.contents.Clusters))
	return nil
}

func (r *reader) load(ctx context.Context, commit *remote.Snapshot) error {
	contents, err := r.sandbox.Load(ctx, commit, r.Path)
	if err != nil {
		return fmt.Errorf("reading %s: %w", r.Branch, err)
	}
	r.contents, r.revision, r.loaded = contents, commit.Revision(), commit
	return nil
}

// signal never blocks: one signal that waits stands for any number.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
