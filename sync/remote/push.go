package remote

import (
	"context"
	"fmt"
	"io"
	"net/mail"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/pgkeel/pgkeel/sync/signature"
)

// Commit is a commit to be made.
type Commit struct {
	Message string
	// Time is when the thing happened that the commit tells of.
	Time time.Time
	// Files are the contents of the files that change. Nil deletes one.
	Files map[string][]byte
}

// Push adds commits to a branch, provided that it is still at base, and returns its new tip.
// It never forces: the server itself compares the branch with base.
func (r *Remote) Push(ctx context.Context, branch string, base *Snapshot, commits []Commit) (*Snapshot, error) {
	return r.push(ctx, branch, base.commit.Hash, base, commits)
}

// push is Push with the files of one commit and the place of another.
func (r *Remote) push(ctx context.Context, branch string, parent plumbing.Hash, files *Snapshot, commits []Commit) (*Snapshot, error) {
	signer, err := r.signer()
	if err != nil {
		return nil, err
	}
	d := &draft{pack: newPack(files, r.limits.size), tip: parent, tree: files.commit.TreeHash, signer: signer}
	for _, commit := range commits {
		if err := d.add(commit, r.Author); err != nil {
			return nil, err
		}
	}
	encoded := d.encode()
	c := r.call(ctx)
	defer c.cancel(nil)
	update := &packp.Command{Name: plumbing.NewBranchReferenceName(branch), Old: parent, New: d.tip}
	if err := c.within(r.limits.transfer, func() error { return c.send(update, encoded) }); err != nil {
		return nil, fmt.Errorf("pushing %s: %w", branch, err)
	}
	return d.snapshot(d.tip)
}

func (c *call) send(update *packp.Command, pack io.Reader) error {
	if err := c.authorize(); err != nil {
		return err
	}
	session, err := c.transport.NewReceivePackSession(&c.endpoint, c.auth)
	if err != nil {
		return err
	}
	defer session.Close()
	advertised, err := session.AdvertisedReferencesContext(c.ctx)
	if err != nil {
		return err
	}
	request := packp.NewReferenceUpdateRequestFromCapabilities(advertised.Capabilities)
	request.Commands, request.Packfile = []*packp.Command{update}, io.NopCloser(pack)
	_, err = session.ReceivePack(c.ctx, request)
	return err
}

// draft is commits that the server does not have yet. go-git's own push walks history to learn which those are.
type draft struct {
	*pack
	tip, tree plumbing.Hash
	// signer is nil if commits are not signed.
	signer  *signature.Signer
	written []written
}

// written is an object of a draft, with the earlier one that it is sent as a difference from, if any.
type written struct{ hash, base plumbing.Hash }

func (d *draft) add(c Commit, by mail.Address) (err error) {
	if d.tree, err = d.writeTree(d.tree, c.Files); err != nil {
		return err
	}
	author := object.Signature{Name: by.Name, Email: by.Address}
	commit := object.Commit{Author: author, Committer: author, Message: c.Message, TreeHash: d.tree}
	commit.Author.When, commit.Committer.When = c.Time, time.Now().UTC()
	if !d.tip.IsZero() {
		commit.ParentHashes = []plumbing.Hash{d.tip}
	}
	if d.signer != nil {
		unsigned, err := capture(commit.Encode)
		if err != nil {
			return err
		}
		if commit.PGPSignature, err = d.signer.Sign(unsigned.data); err != nil {
			return fmt.Errorf("signing a commit: %w", err)
		}
	}
	signed, err := capture(commit.Encode)
	d.tip = d.write(signed, plumbing.ZeroHash)
	return err
}

// writeTree makes a copy of a directory with the files changed. Their names are relative to it.
func (d *draft) writeTree(dir plumbing.Hash, files map[string][]byte) (plumbing.Hash, error) {
	old, err := d.entries(dir)
	if err != nil {
		return dir, err
	}
	entries := slices.Clone(old)
	below := map[string]map[string][]byte{}
	for name, content := range files {
		first, rest, deeper := strings.Cut(name, "/")
		entries = slices.DeleteFunc(entries, func(e object.TreeEntry) bool { return e.Name == first })
		if deeper {
			if below[first] == nil {
				below[first] = map[string][]byte{}
			}
			below[first][rest] = content
		} else if content != nil {
			hash := d.write(item{plumbing.BlobObject, content}, plumbing.ZeroHash)
			entries = append(entries, object.TreeEntry{Name: name, Mode: filemode.Regular, Hash: hash})
		}
	}
	for name, files := range below {
		var hash plumbing.Hash
		if i := slices.IndexFunc(old, func(e object.TreeEntry) bool { return e.Name == name && e.Mode == filemode.Dir }); i >= 0 {
			hash = old[i].Hash
		}
		if hash, err = d.writeTree(hash, files); err != nil {
			return dir, err
		}
		if hash != emptyTree {
			entries = append(entries, object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: hash})
		}
	}
	sort.Sort(object.TreeEntrySorter(entries))
	tree, err := capture((&object.Tree{Entries: entries}).Encode)
	if len(entries) == 0 {
		dir = plumbing.ZeroHash // Git takes no difference that yields nothing
	}
	return d.write(tree, dir), err
}

// write adds an object, which is like the one before unless that is the zero hash.
func (d *draft) write(object item, before plumbing.Hash) plumbing.Hash {
	// Not every server takes a difference from what is not in the pack.
	if _, inPack := d.objects[before]; !inPack {
		before = plumbing.ZeroHash
	}
	count := len(d.objects)
	hash := d.put(object)
	if len(d.objects) > count {
		d.written = append(d.written, written{hash, before})
	}
	return hash
}

// capture turns go-git's way of encoding an object into an item.
func capture(encode func(plumbing.EncodedObject) error) (item, error) {
	encoded := &plumbing.MemoryObject{}
	if err := encode(encoded); err != nil {
		return item{}, err
	}
	reader, err := encoded.Reader()
	if err != nil {
		return item{}, err
	}
	data := make([]byte, encoded.Size())
	_, err = io.ReadFull(reader, data)
	return item{encoded.Type(), data}, err
}
