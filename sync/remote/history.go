package remote

import (
	"context"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// lookBack is how many commits deep history is ever searched.
const lookBack = 100

// Descends says whether a commit is proven to have the other in its history. That costs a request unless it
// follows directly.
func (r *Remote) Descends(ctx context.Context, commit, ancestor *Snapshot) bool {
	if commit.Revision() == "" || ancestor.Revision() == "" {
		return false
	} else if commit.Follows(ancestor) {
		return true
	}
	listing, err := r.List(ctx)
	if err != nil {
		return false
	}
	defer listing.Close()
	if len(listing.Heads) == 0 {
		return false
	}
	// The server takes the ancestor's history for known, and so must not write anything as a difference from it.
	request := listing.request(commit.commit.Hash, lookBack, packp.FilterBlobNone())
	request.Haves = []plumbing.Hash{ancestor.commit.Hash}
	request.Capabilities.Delete(capability.ThinPack)
	since, err := listing.receive(request, Unborn())
	if err != nil {
		return false
	}
	seen := map[plumbing.Hash]bool{}
	for open := slices.Clone(commit.commit.ParentHashes); len(open) > 0; open = open[1:] {
		if open[0] == ancestor.commit.Hash {
			return true
		}
		if earlier, err := since.commit(open[0]); err == nil && !seen[open[0]] {
			seen[open[0]], open = true, append(open, earlier.ParentHashes...)
		}
	}
	return false
}
