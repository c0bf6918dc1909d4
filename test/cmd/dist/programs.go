package main

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/pgkeel/pgkeel/test/lab/image"
)

// binDir holds the programs of a platform's image.
func (r *release) binDir(p platform) string { return filepath.Join(r.work, p.os+"-"+p.arch) }

// programs builds pgkeel twice for Linux: a person's reads buckets by itself, and the image's leaves that to the archiver.
func (r *release) programs(ctx context.Context) error {
	inImage := []string{"-tags=image"}
	for _, program := range image.Programs {
		inImage = append(inImage, "./cmd/"+path.Base(program))
	}
	for _, p := range r.platforms {
		fmt.Printf("Building %s for %s/%s\n", r.version, p.os, p.arch)
		command := filepath.Join(r.work, "pgkeel")
		err := r.build(ctx, p, command, "./cmd/pgkeel")
		if err == nil {
			err = r.pack(p, command)
		}
		if err == nil && p.os == "linux" {
			err = r.build(ctx, p, r.binDir(p)+"/", inImage...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *release) build(ctx context.Context, p platform, to string, what ...string) error {
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-ldflags", "-s -w -X main.release=" + r.version, "-o", to}, what...)...)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	_, err := output(cmd)
	return err
}

func (r *release) pack(p platform, command string) error {
	files := image.NewLayer()
	files.Program("pgkeel", command)
	archive, err := files.Bytes()
	if err != nil {
		return err
	}
	file, err := os.Create(r.add("-" + p.os + "-" + p.arch + ".tar.gz"))
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(file)
	_, err = zipped.Write(archive)
	return errors.Join(err, zipped.Close(), file.Close())
}
