package remote

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pgkeel/pgkeel/render/source"
)

const (
	// maxBlob is the largest file that a Snapshot keeps. Nothing would read a larger one.
	maxBlob = source.MaxFileSize
	// maxDepth is how deep directories may nest.
	maxDepth = 1000
)

// Snapshot is one commit, whole, as a file system. It never changes.
type Snapshot struct {
	commit object.Commit
	// objects are the commit's trees, and its files up to maxBlob.
	objects map[plumbing.Hash]item
	// large are its other files.
	large map[plumbing.Hash]bool
	// dirs are its trees decoded, each sorted by name.
	dirs map[plumbing.Hash][]object.TreeEntry
	size int64
}

// Unborn is the snapshot of a branch that does not exist.
func Unborn() *Snapshot {
	return &Snapshot{objects: map[plumbing.Hash]item{}, large: map[plumbing.Hash]bool{}, dirs: map[plumbing.Hash][]object.TreeEntry{}}
}

// Revision is the commit's hash, or "" if the branch does not exist.
func (s *Snapshot) Revision() string {
	if s.commit.Hash.IsZero() {
		return ""
	}
	return s.commit.Hash.String()
}

// Follows says whether the commit was made directly on top of the other.
func (s *Snapshot) Follows(other *Snapshot) bool {
	return slices.Contains(s.commit.ParentHashes, other.commit.Hash)
}

func (p *pack) commit(hash plumbing.Hash) (commit object.Commit, err error) {
	found, ok := p.find(hash)
	if !ok {
		return commit, fmt.Errorf("the server did not send commit %s", hash)
	}
	if err := commit.Decode(found.encoded()); err != nil {
		return commit, fmt.Errorf("reading commit %s: %w", hash, err)
	}
	return commit, nil
}

// snapshot keeps what a commit reaches. It fails if any of that is missing, so that nothing can look deleted.
func (p *pack) snapshot(hash plumbing.Hash) (s *Snapshot, err error) {
	s = Unborn()
	if s.commit, err = p.commit(hash); err != nil {
		return nil, err
	}
	if err := p.keepTree(s, s.commit.TreeHash, 0); err != nil {
		return nil, err
	}
	if s.size > p.limit {
		return nil, tooLarge(p.limit)
	}
	return s, nil
}

func (p *pack) keepTree(s *Snapshot, hash plumbing.Hash, depth int) error {
	if _, kept := s.dirs[hash]; kept {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("%w: its directories nest deeper than %d", ErrPastLimits, maxDepth)
	}
	entries, err := p.entries(hash)
	if err != nil {
		return err
	}
	tree, _ := p.find(hash)
	s.dirs[hash] = entries
	s.keep(hash, tree)
	for _, entry := range entries {
		switch entry.Mode {
		case filemode.Submodule:
		case filemode.Dir:
			err = p.keepTree(s, entry.Hash, depth+1)
		default:
			err = p.keepBlob(s, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pack) keepBlob(s *Snapshot, entry object.TreeEntry) error {
	switch blob, ok := p.find(entry.Hash); {
	case ok && len(blob.data) <= maxBlob:
		s.keep(entry.Hash, blob)
	case ok, p.filtered, p.known.large[entry.Hash]:
		s.large[entry.Hash] = true
	default:
		return fmt.Errorf("the server did not send the file %q", entry.Name)
	}
	return nil
}

func (s *Snapshot) keep(hash plumbing.Hash, object item) {
	if _, kept := s.objects[hash]; !kept {
		s.objects[hash] = object
		s.size += int64(len(object.data)) + overhead
	}
}

// entries lists a tree by name. The zero hash stands for an empty one.
func (p *pack) entries(hash plumbing.Hash) ([]object.TreeEntry, error) {
	if entries, ok := p.known.dirs[hash]; ok || hash.IsZero() || hash == emptyTree {
		return entries, nil
	}
	found, ok := p.find(hash)
	if !ok {
		return nil, fmt.Errorf("the server did not send tree %s", hash)
	}
	var tree object.Tree
	if err := tree.Decode(found.encoded()); err != nil {
		return nil, fmt.Errorf("reading tree %s: %w", hash, err)
	}
	slices.SortFunc(tree.Entries, byName)
	return tree.Entries, nil
}

func byName(a, b object.TreeEntry) int { return strings.Compare(a.Name, b.Name) }

var emptyTree = plumbing.ComputeHash(plumbing.TreeObject, nil)
