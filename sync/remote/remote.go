// Package remote owns the talk with a Git server: listing branches, fetching one commit and pushing on top of it.
// It keeps no clone and no history, so force-pushes and long histories cost nothing special.
package remote

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"
)

const (
	listTimeout     = 15 * time.Second
	transferTimeout = time.Minute
	// maxFetch is the most that the files of one commit may add up to. They are held in memory.
	maxFetch = 256 << 20
)

// Remote is a repository on a server.
type Remote struct {
	url      string
	endpoint transport.Endpoint
	// credentials is the directory that holds the keys of the Git Secret.
	credentials string
	// secrets are the credentials last read, for Scrub.
	secrets atomic.Pointer[[]string]
}

// New checks the URL. The credentials are read anew for each request, so that they can be rotated.
func New(url, credentials string) (*Remote, error) {
	endpoint, err := transport.NewEndpoint(url)
	if err != nil || endpoint.Protocol != "https" && endpoint.Protocol != "http" && endpoint.Protocol != "ssh" {
		// The URL is not repeated, since it may hold a password.
		return nil, errors.New("the Git URL must be https://, http://, ssh:// or user@host:path")
	}
	r := &Remote{url: url, endpoint: *endpoint, credentials: credentials}
	r.secrets.Store(&[]string{endpoint.Password})
	return r, nil
}

// Heads lists the commit at the tip of each branch. An empty repository has none.
func (r *Remote) Heads(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	access, err := r.access(listTimeout)
	if err != nil {
		return nil, err
	}
	refs, err := r.into(newStore()).ListContext(ctx, &git.ListOptions{
		Auth: access.auth, CABundle: access.authority, ProxyOptions: access.dialer,
	})
	if err != nil && !errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return nil, fmt.Errorf("listing branches: %w", err)
	}
	heads := map[string]string{}
	for _, ref := range refs {
		if ref.Name().IsBranch() && ref.Type() == plumbing.HashReference {
			heads[ref.Name().String()[len("refs/heads/"):]] = ref.Hash().String()
		}
	}
	return heads, nil
}

// Fetch gets the commit at the tip of a branch.
func (r *Remote) Fetch(ctx context.Context, branch string) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	access, err := r.access(transferTimeout)
	if err != nil {
		return nil, err
	}
	store, name := newStore(), plumbing.NewBranchReferenceName(branch)
	err = r.into(store).FetchContext(ctx, &git.FetchOptions{
		RefSpecs: []config.RefSpec{config.RefSpec(name + ":" + name)}, Depth: 1, Tags: git.NoTags,
		Auth: access.auth, CABundle: access.authority, ProxyOptions: access.dialer,
	})
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", branch, err)
	}
	ref, err := store.Reference(name)
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", branch, err)
	}
	return snapshotOf(store, ref.Hash())
}

func (r *Remote) into(s *store) *git.Remote {
	return git.NewRemote(s, &config.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{r.url}})
}

// store holds Git objects in memory, up to a limit.
type store struct {
	*memory.Storage
	size int64
}

func newStore() *store { return &store{Storage: memory.NewStorage()} }

func (s *store) SetEncodedObject(object plumbing.EncodedObject) (plumbing.Hash, error) {
	if s.size += object.Size(); s.size > maxFetch {
		return plumbing.ZeroHash, fmt.Errorf("the commit's files add up to more than %d MiB", maxFetch>>20)
	}
	return s.Storage.SetEncodedObject(object)
}
