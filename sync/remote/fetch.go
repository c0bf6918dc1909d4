package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

func init() {
	// go-git hides the capabilities that its own fetch cannot use. This one needs thin packs to get only what
	// changed, and Azure DevOps insists on multi_ack.
	transport.UnsupportedCapabilities = nil
}

// Listing is the branches at one moment, with the connection that listed them. It is for one goroutine at a time.
type Listing struct {
	// Heads are the commits at the tips, by branch.
	Heads map[string]string

	*call
	session transport.UploadPackSession
	offered *capability.List
	// spent says that the connection has carried the one fetch that it can.
	spent bool
}

// List costs one request. The caller closes the result.
func (r *Remote) List(ctx context.Context) (*Listing, error) {
	l := &Listing{Heads: map[string]string{}, call: r.call(ctx)}
	if err := l.within(r.limits.list, l.list); err != nil && !errors.Is(err, transport.ErrEmptyRemoteRepository) {
		l.Close()
		return nil, fmt.Errorf("listing branches: %w", err)
	}
	return l, nil
}

func (l *Listing) list() error {
	if err := l.authorize(); err != nil {
		return err
	}
	session, err := l.transport.NewUploadPackSession(&l.endpoint, l.auth)
	if err != nil {
		return err
	}
	l.session = session
	advertised, err := session.AdvertisedReferencesContext(l.ctx)
	if err != nil {
		return err
	}
	l.offered = advertised.Capabilities
	for name, hash := range advertised.References {
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			l.Heads[branch] = hash.String()
		}
	}
	return nil
}

// Close ends the connection.
func (l *Listing) Close() {
	if l.session != nil && !l.spent {
		_ = l.within(l.remote.limits.list, l.session.Close) // only a courtesy
	}
	l.cancel(nil)
}

// Fetch gets the tip of a branch, or Unborn if there is none. Of what the known commit holds, nothing is sent again.
func (l *Listing) Fetch(ctx context.Context, branch string, known *Snapshot) (*Snapshot, error) {
	switch l.Heads[branch] {
	case known.Revision():
		return known, nil
	case "":
		return Unborn(), nil
	}
	if l.spent {
		again, err := l.remote.List(ctx)
		if err != nil {
			return nil, err
		}
		defer again.Close()
		return again.Fetch(ctx, branch, known)
	}
	var tip *Snapshot
	received, err := l.download(plumbing.NewHash(l.Heads[branch]), known, 1)
	if err == nil {
		tip, err = received.snapshot(plumbing.NewHash(l.Heads[branch]))
	}
	switch {
	case err == nil:
		return tip, nil
	case known.Revision() != "" && l.ctx.Err() == nil:
		// A whole fetch does not rest on what the server makes of a commit that may have been force-pushed away.
		return l.Fetch(ctx, branch, Unborn())
	}
	return nil, fmt.Errorf("fetching %s: %w", branch, err)
}

// download gets the last commits up to a tip, with their files.
func (l *Listing) download(tip plumbing.Hash, known *Snapshot, depth int) (*pack, error) {
	request := l.request(tip, depth, packp.FilterBlobLimit(maxBlob+1, packp.BlobLimitPrefixNone))
	if known.Revision() != "" {
		request.Shallows, request.Haves = []plumbing.Hash{known.commit.Hash}, []plumbing.Hash{known.commit.Hash}
	}
	return l.receive(request, known)
}

// request leaves the filter out unless the server takes one.
func (l *Listing) request(tip plumbing.Hash, depth int, filter packp.Filter) *packp.UploadPackRequest {
	request := packp.NewUploadPackRequestFromCapabilities(l.offered)
	request.Wants, request.Depth = []plumbing.Hash{tip}, packp.DepthCommits(depth)
	for _, wanted := range []capability.Capability{capability.Shallow, capability.NoProgress, capability.Filter} {
		if l.offered.Supports(wanted) {
			_ = request.Capabilities.Set(wanted) // none of them takes an argument
		}
	}
	if l.offered.Supports(capability.Filter) {
		request.Filter = filter
	}
	return request
}

func (l *Listing) receive(request *packp.UploadPackRequest, known *Snapshot) (*pack, error) {
	received := newPack(known, l.remote.limits.size)
	// On top of a known commit, the server may also have been wrong about what that holds.
	received.filtered, l.spent = request.Filter != "" && known.Revision() == "", true
	return received, l.within(l.remote.limits.transfer, func() error {
		response, err := l.session.UploadPack(l.ctx, request)
		if err != nil {
			return err
		}
		defer response.Close()
		return received.read(unwrap(request.Capabilities, response))
	})
}

func unwrap(agreed *capability.List, response io.Reader) io.Reader {
	switch {
	case agreed.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response)
	case agreed.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response)
	}
	return response
}
