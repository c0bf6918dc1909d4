package main

import (
	"archive/tar"
	"io"
	"os"
	"path"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func agentIn(t *testing.T, img v1.Image) string {
	files := mutate.Extract(img)
	defer files.Close()
	for reader := tar.NewReader(files); ; {
		header, err := reader.Next()
		if check(t, err); "/"+header.Name == names.ImageAgent {
			content, err := io.ReadAll(reader)
			check(t, err)
			return string(content)
		}
	}
}

func TestEachArchitectureGetsItsOwnPrograms(t *testing.T) {
	r := &release{version: "1.2.3", out: t.TempDir(), work: t.TempDir(), platforms: []platform{{"linux", "amd64"}, {"darwin", "arm64"}, {"linux", "arm64"}}}
	for _, p := range r.platforms {
		check(t, os.Mkdir(r.binDir(p), 0o755))
		for _, program := range image.Programs {
			check(t, os.WriteFile(filepath.Join(r.binDir(p), path.Base(program)), []byte(p.os+"/"+p.arch), 0o755))
		}
	}
	check(t, r.image(t.Context()))

	archive, unpacked := filepath.Join(r.out, "pgkeel-1.2.3-image.tar"), t.TempDir()
	if tag, _, err := image.Identify(archive); err != nil || tag != "pgkeel:1.2.3" {
		t.Errorf("the archive holds %q: %v", tag, err)
	}
	check(t, tools.Run(t.Context(), "tar", "-xf", archive, "-C", unpacked))
	root, err := layout.ImageIndexFromPath(unpacked)
	check(t, err)
	check(t, validate.Index(root))
	tags, err := root.IndexManifest()
	check(t, err)
	index, err := root.ImageIndex(tags.Manifests[0].Digest)
	check(t, err)
	list, err := index.IndexManifest()
	if check(t, err); len(list.Manifests) != 2 {
		t.Fatalf("there are %d images", len(list.Manifests))
	}
	for _, entry := range list.Manifests {
		img, err := index.Image(entry.Digest)
		check(t, err)
		if got := agentIn(t, img); got != entry.Platform.String() {
			t.Errorf("the image for %s holds the agent for %s", entry.Platform, got)
		}
	}
}
