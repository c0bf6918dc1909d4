// Package image owns the container images: pgkeel's own and the lab's. It packs them into archives that
// Docker and containerd load, with no daemon and no registry.
package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Pack writes an image archive from layers in tar format. Nothing is compressed: that would take longer than all the rest.
func Pack(archive, tag string, config v1.Config, layers ...[]byte) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return err
	}
	for _, layer := range layers {
		if img, err = mutate.AppendLayers(img, static.NewLayer(layer, types.DockerUncompressedLayer)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(archive), 0o755); err != nil {
		return err
	}
	// A lab may be reading the old archive, so the new one takes its place whole.
	part, err := os.CreateTemp(filepath.Dir(archive), ".image-*")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	if err := errors.Join(tarball.Write(ref, img, part), part.Chmod(0o644), part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), archive)
}

// Retag writes an archive's image to another archive, under another tag.
func Retag(from, to, tag string) error {
	img, err := tarball.ImageFromPath(from, nil)
	if err != nil {
		return err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return err
	}
	files := mutate.Extract(img)
	defer files.Close()
	layer, err := io.ReadAll(files)
	if err != nil {
		return err
	}
	return Pack(to, tag, config.Config, layer)
}

// Identify returns the tag of an archive's image, and a name that changes with the tag and with the content.
func Identify(archive string) (tag, id string, err error) {
	manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(archive) })
	if err != nil {
		return "", "", fmt.Errorf("reading %s: %w", archive, err)
	}
	if len(manifest) == 0 || len(manifest[0].RepoTags) == 0 {
		return "", "", fmt.Errorf("%s holds no tagged image", archive)
	}
	tag = manifest[0].RepoTags[0]
	return tag, fmt.Sprintf("%x", sha256.Sum256([]byte(tag+manifest[0].Config))), nil
}

// Layer collects the files of one layer. They belong to root and carry no time, so that equal files give an equal image.
// The first error is kept for Bytes.
type Layer struct {
	buf  bytes.Buffer
	tar  *tar.Writer
	dirs map[string]bool
	err  error
}

// NewLayer returns an empty layer.
func NewLayer() *Layer {
	l := &Layer{dirs: map[string]bool{".": true}}
	l.tar = tar.NewWriter(&l.buf)
	return l
}

// Dir adds a directory.
func (l *Layer) Dir(name string, mode int64) {
	l.add(tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}, nil)
}

// File adds a file with the given content.
func (l *Layer) File(name string, mode int64, content []byte) {
	l.add(tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(content))}, content)
}

// Program adds an executable copy of a file of the host.
func (l *Layer) Program(name, source string) {
	content, err := os.ReadFile(source)
	l.fail(err)
	l.File(name, 0o755, content)
}

// Link adds a symbolic link.
func (l *Layer) Link(name, target string) {
	l.add(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Mode: 0o777, Linkname: target}, nil)
}

// Extract adds what another layer has at or below those paths.
func (l *Layer) Extract(layer []byte, paths ...string) {
	for source := tar.NewReader(bytes.NewReader(layer)); l.err == nil; {
		header, err := source.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		if l.fail(err); err != nil {
			return
		}
		header.Name = path.Clean(header.Name)
		if slices.ContainsFunc(paths, func(wanted string) bool { return strings.HasPrefix(header.Name+"/", wanted+"/") }) {
			content, err := io.ReadAll(source)
			l.fail(err)
			l.add(*header, content)
		}
	}
}

// Tree adds all of source below dir, except what matches one of the patterns.
func (l *Layer) Tree(dir string, source fs.FS, except ...string) {
	l.fail(fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		for _, pattern := range except {
			if match, _ := path.Match(pattern, name); match && entry.IsDir() {
				return fs.SkipDir
			} else if match {
				return nil
			}
		}
		return l.copy(path.Join(dir, name), source, name, entry)
	}))
}

func (l *Layer) copy(to string, source fs.FS, from string, entry fs.DirEntry) error {
	switch entry.Type() {
	case fs.ModeDir:
		l.Dir(to, 0o755)
		return nil
	case fs.ModeSymlink:
		target, err := fs.ReadLink(source, from)
		l.Link(to, target)
		return err
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	mode := int64(0o644)
	if info.Mode()&0o100 != 0 {
		mode = 0o755
	}
	content, err := fs.ReadFile(source, from)
	l.File(to, mode, content)
	return err
}

func (l *Layer) add(header tar.Header, content []byte) {
	header.Name = strings.TrimPrefix(header.Name, "/")
	if parent := path.Dir(header.Name); !l.dirs[parent] {
		l.Dir(parent, 0o755)
	}
	if header.Typeflag == tar.TypeDir {
		l.dirs[header.Name] = true
	}
	l.fail(l.tar.WriteHeader(&header))
	_, err := l.tar.Write(content)
	l.fail(err)
}

func (l *Layer) fail(err error) {
	if l.err == nil {
		l.err = err
	}
}

// Bytes ends the layer and returns it.
func (l *Layer) Bytes() ([]byte, error) {
	l.fail(l.tar.Close())
	return l.buf.Bytes(), l.err
}
