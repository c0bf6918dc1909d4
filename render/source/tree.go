package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// MaxFileSize is the largest file that is read.
const MaxFileSize = 4 << 20

// maxEntries is how many files and directories may lie under the path. A small commit can name one tree a
// million times.
const maxEntries = 200_000

var (
	errMissing    = errors.New("does not exist")
	errNotRegular = errors.New("is a symbolic link or a submodule, which pgkeel does not follow")
)

// ErrTooLarge is the fault of a file beyond MaxFileSize.
var ErrTooLarge = fmt.Errorf("is larger than %d MiB", MaxFileSize>>20)

// tree finds files through directory listings alone, so that no link is followed and a work tree reads the same
// as a commit.
type tree struct {
	fsys     fs.FS
	listings map[string][]fs.DirEntry
	walked   int
	// looked, unless nil, gathers every name that is asked about.
	looked map[string]bool
}

func newTree(fsys fs.FS) *tree {
	return &tree{fsys: fsys, listings: map[string][]fs.DirEntry{}}
}

func (t *tree) list(dir string) ([]fs.DirEntry, error) {
	if entries, ok := t.listings[dir]; ok {
		return entries, nil
	}
	entries, err := fs.ReadDir(t.fsys, dir)
	if err == nil {
		t.listings[dir] = entries
	}
	return entries, err
}

// isDir tells a directory from a regular file, and fails for anything else.
func (t *tree) isDir(name string) (bool, error) {
	if t.looked != nil {
		t.looked[name] = true
	}
	if name == "." {
		return true, nil
	}
	entry, err := t.entry(name)
	return err == nil && entry.IsDir(), err
}

func (t *tree) entry(name string) (fs.DirEntry, error) {
	if !fs.ValidPath(name) {
		return nil, errMissing
	}
	dir := path.Dir(name)
	if _, listed := t.listings[dir]; !listed && dir != "." {
		if parent, err := t.entry(dir); err != nil {
			return nil, err
		} else if !parent.IsDir() {
			return nil, errMissing
		}
	}
	entries, err := t.list(dir)
	if err != nil {
		return nil, err
	}
	i, found := slices.BinarySearchFunc(entries, path.Base(name), func(entry fs.DirEntry, base string) int {
		return strings.Compare(entry.Name(), base)
	})
	switch {
	case !found:
		return nil, errMissing
	case !entries[i].IsDir() && !entries[i].Type().IsRegular():
		return nil, errNotRegular
	}
	return entries[i], nil
}

func (t *tree) read(name string) ([]byte, error) {
	if dir, err := t.isDir(name); err != nil {
		return nil, err
	} else if dir {
		return nil, errors.New("is a directory")
	}
	file, err := t.fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// walk lists what lies below dir, but for hidden entries. A directory that cannot be listed fails the whole
// walk, or its files would look deleted.
func (t *tree) walk(dir string) ([]string, error) {
	entries, err := t.list(dir)
	if err != nil {
		return nil, err
	}
	if t.walked += len(entries); t.walked > maxEntries {
		return nil, fmt.Errorf("there are more than %d files under the path", maxEntries)
	}
	var files []string
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			below, err := t.walk(name)
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		default:
			files = append(files, name)
		}
	}
	return files, nil
}

func isYAML(name string) bool {
	ext := strings.ToLower(path.Ext(name))
	return ext == ".yaml" || ext == ".yml"
}
