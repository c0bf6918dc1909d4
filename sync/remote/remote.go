// Package remote owns the talk with a Git server: listing branches, fetching one commit and pushing on top of it.
// It keeps no clone and no history, so force-pushes and long histories cost nothing special.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/pgkeel/pgkeel/sync/secret"
)

// DefaultAuthor makes the commits unless another is set.
var DefaultAuthor = mail.Address{Name: "pgkeel", Address: "pgkeel@localhost"}

// limits bound what a server can cost.
type limits struct {
	list, transfer time.Duration
	// size is the most that the objects of one fetch or one commit may add up to. They are held in memory.
	size int64
}

var defaultLimits = limits{list: 15 * time.Second, transfer: time.Minute, size: 256 << 20}

// Remote is a repository on a server. It is safe for concurrent use.
type Remote struct {
	// Author makes the commits.
	Author mail.Address

	endpoint transport.Endpoint
	limits   limits
	// credentials holds the keys for the server, and signing those for commits.
	credentials, signing secret.Dir
	// secrets are the credentials last read, by where they came from, for Scrub.
	secrets *sync.Map
	web     web
}

// New checks the URL. The credentials are read anew for each request, so that they can be rotated.
func New(url, credentials string) (*Remote, error) {
	first := &Remote{Author: DefaultAuthor, signing: secret.Dir(credentials), secrets: &sync.Map{}}
	return first.Sibling(url, credentials)
}

// Sibling is another repository of the same installation. It has the same author and keys for commits, and each
// of the two scrubs the credentials of both.
func (r *Remote) Sibling(url, credentials string) (*Remote, error) {
	endpoint, err := transport.NewEndpoint(url)
	if err != nil || endpoint.Protocol != "https" && endpoint.Protocol != "http" && endpoint.Protocol != "ssh" {
		// The URL is not repeated, since it may hold a password.
		return nil, errors.New("a Git URL must be https://, http://, ssh:// or user@host:path")
	}
	sibling := &Remote{
		Author: r.Author, endpoint: *endpoint, limits: defaultLimits,
		credentials: secret.Dir(credentials), signing: r.signing, secrets: r.secrets,
	}
	sibling.conceal("url", endpoint.Password)
	return sibling, nil
}

// Heads lists the commit at the tip of each branch. An empty repository has none.
func (r *Remote) Heads(ctx context.Context) (map[string]string, error) {
	listing, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	listing.Close()
	return listing.Heads, nil
}

// Fetch gets the commit at the tip of a branch.
func (r *Remote) Fetch(ctx context.Context, branch string) (*Snapshot, error) {
	listing, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	if listing.Heads[branch] == "" {
		return nil, fmt.Errorf("branch %s does not exist", branch)
	}
	return listing.Fetch(ctx, branch, Unborn())
}

// call is one conversation with the server, which lasts no longer than its timer.
type call struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	remote *Remote
	access
}

func (r *Remote) call(ctx context.Context) *call {
	c := &call{remote: r}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

// within runs one step, and ends the call if that takes too long.
func (c *call) within(limit time.Duration, step func() error) error {
	defer time.AfterFunc(limit, func() { c.cancel(fmt.Errorf("the server did not finish within %s", limit)) }).Stop()
	err := step()
	if errors.Is(err, transport.ErrAuthenticationRequired) || errors.Is(err, transport.ErrAuthorizationFailed) {
		c.remote.web.forgetToken()
	}
	if err != nil && c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return err
}
