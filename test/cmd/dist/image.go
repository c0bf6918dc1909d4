package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/pgkeel/pgkeel/test/lab/image"
)

// image writes an OCI archive with one tag for all of Linux's platforms.
func (r *release) image(ctx context.Context) error {
	var images []mutate.IndexAddendum
	for _, p := range r.platforms {
		if p.os != "linux" {
			continue
		}
		single := r.binDir(p) + ".tar"
		if err := image.Pgkeel(ctx, r.binDir(p), single, r.version); err != nil {
			return err
		}
		img, err := portable(single, p)
		if err != nil {
			return err
		}
		images = append(images, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}})
	}
	if len(images) == 0 {
		return nil
	}
	dir := filepath.Join(r.work, "image")
	if err := writeLayout(dir, "pgkeel:"+r.version, images); err != nil {
		return err
	}
	files := image.NewLayer()
	files.Tree("/", os.DirFS(dir))
	archive, err := files.Bytes()
	return errors.Join(err, os.WriteFile(r.add("-image.tar"), archive, 0o644))
}

// portable gives an image its platform, and the compressed layers and media types that every registry takes.
func portable(archive string, p platform) (v1.Image, error) {
	plain, err := tarball.ImageFromPath(archive, nil)
	if err != nil {
		return nil, err
	}
	config, configErr := plain.ConfigFile()
	layers, err := plain.Layers()
	if err = errors.Join(configErr, err); err != nil {
		return nil, err
	}
	img, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON),
		&v1.ConfigFile{OS: p.os, Architecture: p.arch, Config: config.Config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	additions := make([]mutate.Addendum, len(layers))
	for i, layer := range layers {
		additions[i] = mutate.Addendum{Layer: layer, MediaType: types.OCILayer}
	}
	return mutate.Append(img, additions...)
}

func writeLayout(dir, tag string, images []mutate.IndexAddendum) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	root, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := root.AppendIndex(mutate.AppendManifests(empty.Index, images...), layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": ref.TagStr(),
		// containerd takes this as it stands, and the kubelet looks for the name with its defaults spelled out.
		"io.containerd.image.name": strings.TrimPrefix(ref.Name(), "index."),
	})); err != nil {
		return err
	}
	// A Docker that knows no indexes reads this file instead, and so loads the first platform.
	first, err := images[0].Add.(v1.Image).Manifest()
	if err != nil {
		return err
	}
	var blobs []string
	for _, blob := range slices.Concat([]v1.Descriptor{first.Config}, first.Layers) {
		blobs = append(blobs, path.Join("blobs", blob.Digest.Algorithm, blob.Digest.Hex))
	}
	text, err := json.Marshal(tarball.Manifest{{Config: blobs[0], RepoTags: []string{tag}, Layers: blobs[1:]}})
	return errors.Join(err, root.WriteFile("manifest.json", text, 0o644))
}
