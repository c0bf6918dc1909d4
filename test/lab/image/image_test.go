package image_test

import (
	"archive/tar"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab/image"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPgkeel(t *testing.T) {
	dir := t.TempDir()
	archive := filepath.Join(dir, "dist", "image.tar")
	must(t, os.WriteFile(filepath.Join(dir, "pgkeel"), []byte("the controller"), 0o600))
	if err := image.Pgkeel(t.Context(), dir, archive, "dev"); err == nil || !strings.Contains(err.Error(), "pgkeel-agent") {
		t.Fatalf("without the agent: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "pgkeel-agent"), []byte("the agent"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "pgkeel-archiver"), []byte("the archiver"), 0o600))
	must(t, image.Pgkeel(t.Context(), dir, archive, "dev"))

	tag, err := name.NewTag("pgkeel:dev")
	must(t, err)
	img, err := tarball.ImageFromPath(archive, &tag)
	must(t, err)
	config, err := img.ConfigFile()
	must(t, err)
	if c := config.Config; c.User != "65532:65532" || !slices.Equal(c.Entrypoint, []string{names.ImageCommand}) {
		t.Errorf("the image runs %v as %q", c.Entrypoint, c.User)
	}

	modes, content := map[string]int64{}, map[string][]byte{}
	files := tar.NewReader(mutate.Extract(img))
	for header, err := files.Next(); !errors.Is(err, io.EOF); header, err = files.Next() {
		must(t, err)
		modes["/"+header.Name] = header.Mode
		content["/"+header.Name], err = io.ReadAll(files)
		must(t, err)
	}
	for path, want := range map[string]int64{"/tmp": 0o1777, "/usr/local": 0o755, names.ImageCommand: 0o755, names.ImageAgent: 0o755, names.ImageArchiver: 0o755} {
		if modes[path] != want {
			t.Errorf("%s has mode %o, want %o", path, modes[path], want)
		}
	}
	if got := string(content[names.ImageAgent]); got != "the agent" {
		t.Errorf("the agent is %q", got)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(content["/etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("there are no CA roots")
	}
	if _, err := time.LoadLocationFromTZData("Europe/Berlin", content["/usr/share/zoneinfo/Europe/Berlin"]); err != nil {
		t.Error("time zones:", err)
	}
}
