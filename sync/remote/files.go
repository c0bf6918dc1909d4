package remote

import (
	"bytes"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pgkeel/pgkeel/render/source"
)

func (s *Snapshot) find(name string) (object.TreeEntry, error) {
	entry := object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: s.commit.TreeHash}
	if name == "." {
		return entry, nil
	}
	if !fs.ValidPath(name) {
		return entry, fs.ErrInvalid
	}
	for base := range strings.SplitSeq(name, "/") {
		siblings := s.dirs[entry.Hash]
		i, found := slices.BinarySearchFunc(siblings, object.TreeEntry{Name: base}, byName)
		if !found || entry.Mode != filemode.Dir {
			return entry, fs.ErrNotExist
		}
		entry = siblings[i]
	}
	return entry, nil
}

// ReadDir lists a directory.
func (s *Snapshot) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := s.find(name)
	if err != nil {
		return nil, err
	}
	if dir.Mode != filemode.Dir {
		return nil, fs.ErrNotExist
	}
	entries := s.dirs[dir.Hash]
	listing := make([]fs.DirEntry, len(entries))
	for i := range entries {
		listing[i] = info{&entries[i], s}
	}
	return listing, nil
}

// Open opens a file. Directories are read with ReadDir.
func (s *Snapshot) Open(name string) (fs.File, error) {
	entry, err := s.find(name)
	switch {
	case err != nil:
		return nil, err
	case entry.Mode == filemode.Dir || entry.Mode == filemode.Submodule:
		return nil, fs.ErrInvalid
	case s.large[entry.Hash]:
		return nil, source.ErrTooLarge
	}
	return file{bytes.NewReader(s.objects[entry.Hash].data), info{&entry, s}}, nil
}

type file struct {
	*bytes.Reader
	info info
}

func (f file) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f file) Close() error               { return nil }

// info is an fs.FileInfo, an fs.DirEntry and a source.Hashed.
type info struct {
	entry *object.TreeEntry
	in    *Snapshot
}

func (i info) Name() string               { return i.entry.Name }
func (i info) Size() int64                { return int64(len(i.in.objects[i.entry.Hash].data)) }
func (i info) ModTime() time.Time         { return time.Time{} }
func (i info) IsDir() bool                { return i.entry.Mode == filemode.Dir }
func (i info) Sys() any                   { return nil }
func (i info) Type() fs.FileMode          { return i.Mode().Type() }
func (i info) Info() (fs.FileInfo, error) { return i, nil }
func (i info) Hash() string               { return string(i.entry.Hash[:]) }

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
