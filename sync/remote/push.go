package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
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
	d := &draft{Snapshot: Unborn()}
	d.commit = base.commit
	if err := d.copyTree(base, base.commit.TreeHash); err != nil {
		return nil, err
	}
	for _, commit := range commits {
		if err := d.add(commit); err != nil {
			return nil, err
		}
	}
	// go-git's own push walks history to learn what is new. The draft knows.
	var pack bytes.Buffer
	if _, err := packfile.NewEncoder(&pack, d.store, false).Encode(d.fresh, 0); err != nil {
		return nil, err
	}
	update := &packp.Command{Name: plumbing.NewBranchReferenceName(branch), Old: base.commit.Hash, New: d.commit.Hash}
	if err := r.send(ctx, update, &pack); err != nil {
		return nil, fmt.Errorf("pushing %s: %w", branch, err)
	}
	return d.Snapshot, nil
}

func (r *Remote) send(ctx context.Context, update *packp.Command, pack io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	access, err := r.access(transferTimeout)
	if err != nil {
		return err
	}
	endpoint := r.endpoint
	endpoint.CaBundle, endpoint.Proxy = access.authority, access.dialer
	transport, err := client.NewClient(&endpoint)
	if err != nil {
		return err
	}
	session, err := transport.NewReceivePackSession(&endpoint, access.auth)
	if err != nil {
		return err
	}
	defer session.Close()
	advertised, err := session.AdvertisedReferencesContext(ctx)
	if err != nil {
		return err
	}
	request := packp.NewReferenceUpdateRequestFromCapabilities(advertised.Capabilities)
	request.Commands, request.Packfile = []*packp.Command{update}, io.NopCloser(pack)
	_, err = session.ReceivePack(ctx, request)
	return err
}

// draft is a snapshot to which commits are being added.
type draft struct {
	*Snapshot
	// fresh are the objects that the server does not have yet.
	fresh []plumbing.Hash
}

// copyTree takes over what is reachable, and so leaves the objects of earlier commits behind.
func (d *draft) copyTree(from *Snapshot, dir plumbing.Hash) error {
	entries, err := from.entries(dir)
	if err != nil || dir.IsZero() {
		return err
	}
	for _, entry := range entries {
		switch entry.Mode {
		case filemode.Submodule:
		case filemode.Dir:
			err = d.copyTree(from, entry.Hash)
		default:
			err = d.copyObject(from, entry.Hash)
		}
		if err != nil {
			return err
		}
	}
	return d.copyObject(from, dir)
}

func (d *draft) copyObject(from *Snapshot, hash plumbing.Hash) error {
	encoded, err := from.store.EncodedObject(plumbing.AnyObject, hash)
	if err == nil {
		_, err = d.store.SetEncodedObject(encoded)
	}
	return err
}

func (d *draft) add(c Commit) error {
	tree, err := d.writeTree(d.commit.TreeHash, c.Files)
	if err != nil {
		return err
	}
	author := object.Signature{Name: "pgkeel", Email: "pgkeel@localhost", When: c.Time}
	committer := author
	committer.When = time.Now().UTC()
	commit := object.Commit{Author: author, Committer: committer, Message: c.Message, TreeHash: tree}
	if !d.commit.Hash.IsZero() {
		commit.ParentHashes = []plumbing.Hash{d.commit.Hash}
	}
	commit.Hash, err = d.write(commit.Encode)
	d.commit = commit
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
			hash, err := d.writeBlob(content)
			if err != nil {
				return dir, err
			}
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
	return d.write((&object.Tree{Entries: entries}).Encode)
}

var emptyTree = plumbing.ComputeHash(plumbing.TreeObject, nil)

func (d *draft) writeBlob(content []byte) (plumbing.Hash, error) {
	return d.write(func(blob plumbing.EncodedObject) error {
		blob.SetType(plumbing.BlobObject)
		w, err := blob.Writer()
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	})
}

func (d *draft) write(encode func(plumbing.EncodedObject) error) (plumbing.Hash, error) {
	encoded := d.store.NewEncodedObject()
	if err := encode(encoded); err != nil {
		return plumbing.ZeroHash, err
	}
	if d.store.HasEncodedObject(encoded.Hash()) != nil {
		d.fresh = append(d.fresh, encoded.Hash())
	}
	return d.store.SetEncodedObject(encoded)
}
