package checkout

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxObject bounds the memory that one file can take. Readers refuse files well before this size.
const maxObject = 64 << 20

// Tree is a commit as a file system. It reads only what is asked for, so a large repository costs nothing.
type Tree struct {
	root entry
	git  *exec.Cmd

	mu      sync.Mutex
	asks    io.WriteCloser
	answers *bufio.Reader
	// dirs are the directories read so far, by hash, each sorted by name.
	dirs map[string][]entry
}

// Tree opens a commit, given by its hash.
func (r *Repository) Tree(ctx context.Context, commit string) (*Tree, error) {
	t := &Tree{
		root: entry{name: ".", mode: fs.ModeDir, hash: commit + "^{tree}"},
		git:  r.command(ctx, "cat-file", "--batch"), dirs: map[string][]entry{},
	}
	answers, err := t.git.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if t.asks, err = t.git.StdinPipe(); err != nil {
		return nil, err
	}
	t.answers = bufio.NewReader(answers)
	return t, t.git.Start()
}

// Close ends the git that serves the tree.
func (t *Tree) Close() {
	t.asks.Close()
	_ = t.git.Wait() // each read has reported its own failure
}

// object returns an object's content, and the length of a hash in this repository.
func (t *Tree) object(name string) (data []byte, hashSize int, err error) {
	var hash, kind string
	var size int64
	if _, err := fmt.Fprintln(t.asks, name); err != nil {
		return nil, 0, fmt.Errorf("git cat-file: %w", err)
	}
	header, _ := t.answers.ReadString('\n') // a short one does not scan
	if _, err := fmt.Sscan(header, &hash, &kind, &size); err != nil {
		return nil, 0, fmt.Errorf("git cannot read object %s", name)
	}
	data = make([]byte, min(size, maxObject))
	if _, err := io.ReadFull(t.answers, data); err != nil {
		return nil, 0, err
	}
	_, err = t.answers.Discard(int(size) - len(data) + len("\n"))
	return data, len(hash) / 2, err
}

func (t *Tree) list(name string) ([]entry, error) {
	dir, err := t.find(name)
	if err != nil {
		return nil, err
	}
	if !dir.IsDir() {
		return nil, fs.ErrNotExist
	}
	if entries, ok := t.dirs[dir.hash]; ok {
		return entries, nil
	}
	data, hashSize, err := t.object(dir.hash)
	if err != nil {
		return nil, err
	}
	entries, err := parseTree(data, hashSize)
	if err == nil {
		t.dirs[dir.hash] = entries
	}
	return entries, err
}

// parseTree reads entries of the form "MODE NAME\0HASH".
func parseTree(data []byte, hashSize int) ([]entry, error) {
	var entries []entry
	for len(data) > 0 {
		head, rest, _ := bytes.Cut(data, []byte{0})
		if len(rest) < hashSize {
			return nil, errors.New("a tree of the repository is damaged")
		}
		mode, name, _ := strings.Cut(string(head), " ")
		e := entry{name: name, hash: hex.EncodeToString(rest[:hashSize])}
		switch {
		case strings.TrimLeft(mode, "0") == "40000":
			e.mode = fs.ModeDir
		case !strings.HasPrefix(mode, "100"):
			e.mode = fs.ModeIrregular // a link or a submodule
		}
		entries, data = append(entries, e), rest[hashSize:]
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return entries, nil
}

func (t *Tree) find(name string) (entry, error) {
	if name == "." {
		return t.root, nil
	}
	if !fs.ValidPath(name) {
		return entry{}, fs.ErrInvalid
	}
	siblings, err := t.list(path.Dir(name))
	if err != nil {
		return entry{}, err
	}
	i, found := slices.BinarySearchFunc(siblings, path.Base(name), func(e entry, base string) int { return strings.Compare(e.name, base) })
	if !found {
		return entry{}, fs.ErrNotExist
	}
	return siblings[i], nil
}

// ReadDir lists a directory.
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entries, err := t.list(name)
	listing := make([]fs.DirEntry, len(entries))
	for i, e := range entries {
		listing[i] = fs.FileInfoToDirEntry(e)
	}
	return listing, err
}

// Stat describes a file or a directory, but for its size.
func (t *Tree) Stat(name string) (fs.FileInfo, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.find(name)
}

// Open opens a file. Directories are read with ReadDir.
func (t *Tree) Open(name string) (fs.File, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, err := t.find(name)
	if err != nil {
		return nil, err
	}
	if !e.mode.IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	data, _, err := t.object(e.hash)
	e.size = int64(len(data))
	return file{io.NopCloser(bytes.NewReader(data)), e}, err
}

type file struct {
	io.ReadCloser
	entry entry
}

func (f file) Stat() (fs.FileInfo, error) { return f.entry, nil }

type entry struct {
	name, hash string
	mode       fs.FileMode
	size       int64
}

func (e entry) Name() string       { return e.name }
func (e entry) Size() int64        { return e.size }
func (e entry) Mode() fs.FileMode  { return e.mode }
func (e entry) ModTime() time.Time { return time.Time{} }
func (e entry) IsDir() bool        { return e.mode.IsDir() }
func (e entry) Sys() any           { return nil }
