package image

import (
	"archive/zip"
	"context"
	"encoding/pem"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Programs are those of pgkeel's image.
var Programs = []string{names.ImageCommand, names.ImageAgent, names.ImageArchiver}

// Pgkeel packs the Programs in binDir, as `make build` leaves them, into the archive of the image pgkeel:<tag>.
// CA roots and time zones come from Go, so that nothing private to the building machine gets in.
func Pgkeel(ctx context.Context, binDir, archive, tag string) error {
	goroot, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("go env GOROOT: %w", err)
	}
	zones, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(goroot)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		return err
	}
	defer zones.Close()

	files := NewLayer()
	files.Dir("/tmp", 0o1777)
	files.File("/etc/passwd", 0o644, []byte("pgkeel:x:65532:65532::/tmp:/sbin/nologin\n"))
	files.File("/etc/group", 0o644, []byte("pgkeel:x:65532:\n"))
	files.File("/etc/ssl/certs/ca-certificates.crt", 0o644, caRoots())
	files.Tree("/usr/share/zoneinfo", zones)
	base, err := files.Bytes()
	if err != nil {
		return err
	}
	// Each program has a layer of its own, so that a node unpacks only those that have changed.
	layers := [][]byte{base}
	for _, program := range Programs {
		files := NewLayer()
		files.Program(program, filepath.Join(binDir, path.Base(program)))
		layer, err := files.Bytes()
		if err != nil {
			return err
		}
		layers = append(layers, layer)
	}
	return Pack(archive, "pgkeel:"+tag, v1.Config{
		User:       "65532:65532",
		Entrypoint: []string{names.ImageCommand},
		Env:        []string{"PATH=" + path.Dir(names.ImageCommand)},
	}, layers...)
}

func caRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
