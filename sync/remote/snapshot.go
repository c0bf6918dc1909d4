package remote

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Snapshot is one commit, as a file system. It is for one goroutine at a time.
type Snapshot struct {
	store  *store
	commit object.Commit
	// dirs are the directories decoded so far, each sorted by name.
	dirs map[plumbing.Hash][]object.TreeEntry
}

// Unborn is the snapshot of a branch that does not exist.
func Unborn() *Snapshot {
	return &Snapshot{store: newStore(), dirs: map[plumbing.Hash][]object.TreeEntry{plumbing.ZeroHash: nil}}
}

func snapshotOf(store *store, hash plumbing.Hash) (*Snapshot, error) {
	commit, err := object.GetCommit(store, hash)
	if err != nil {
		return nil, fmt.Errorf("reading commit %s: %w", hash, err)
	}
	s := Unborn()
	s.store, s.commit = store, *commit
	return s, nil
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

func (s *Snapshot) entries(dir plumbing.Hash) ([]object.TreeEntry, error) {
	if entries, ok := s.dirs[dir]; ok {
		return entries, nil
	}
	tree, err := object.GetTree(s.store, dir)
	if err != nil {
		return nil, fmt.Errorf("reading tree %s: %w", dir, err)
	}
	slices.SortFunc(tree.Entries, func(a, b object.TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	s.dirs[dir] = tree.Entries
	return tree.Entries, nil
}

func (s *Snapshot) find(name string) (object.TreeEntry, error) {
	if name == "." {
		return object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: s.commit.TreeHash}, nil
	}
	if !fs.ValidPath(name) {
		return object.TreeEntry{}, fs.ErrInvalid
	}
	siblings, err := s.list(path.Dir(name))
	if err != nil {
		return object.TreeEntry{}, err
	}
	i, found := slices.BinarySearchFunc(siblings, path.Base(name), func(e object.TreeEntry, base string) int {
		return strings.Compare(e.Name, base)
	})
	if !found {
		return object.TreeEntry{}, fs.ErrNotExist
	}
	return siblings[i], nil
}

func (s *Snapshot) list(name string) ([]object.TreeEntry, error) {
	dir, err := s.find(name)
	if err != nil {
		return nil, err
	}
	if dir.Mode != filemode.Dir {
		return nil, fs.ErrNotExist
	}
	return s.entries(dir.Hash)
}

// ReadDir lists a directory.
func (s *Snapshot) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := s.list(name)
	listing := make([]fs.DirEntry, len(entries))
	for i, entry := range entries {
		listing[i] = fs.FileInfoToDirEntry(info{entry: entry})
	}
	return listing, err
}

// Open opens a file. Directories are read with ReadDir.
func (s *Snapshot) Open(name string) (fs.File, error) {
	entry, err := s.find(name)
	if err != nil {
		return nil, err
	}
	blob, err := s.store.EncodedObject(plumbing.BlobObject, entry.Hash)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	content, err := blob.Reader()
	return file{content, info{entry, blob.Size()}}, err
}

type file struct {
	io.ReadCloser
	info info
}

func (f file) Stat() (fs.FileInfo, error) { return f.info, nil }

type info struct {
	entry object.TreeEntry
	size  int64
}

func (i info) Name() string       { return i.entry.Name }
func (i info) Size() int64        { return i.size }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.entry.Mode == filemode.Dir }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	switch i.entry.Mode {
	case filemode.Dir:
		return fs.ModeDir | 0o555
	case filemode.Symlink, filemode.Submodule:
		return fs.ModeIrregular
	default:
		return 0o444
	}
}
