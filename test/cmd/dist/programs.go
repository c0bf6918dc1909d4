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
	"slices"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/lab/image"
)

// commandLine are the programs for a person's machine. pgkeel runs the archiver to read a bucket.
var commandLine = []string{names.ImageCommand, names.ImageArchiver}

func (r *release) binDir(p platform) string { return filepath.Join(r.work, p.os+"-"+p.arch) }

func (r *release) programs(ctx context.Context) error {
	for _, p := range r.platforms {
		fmt.Printf("Building %s for %s/%s\n", r.version, p.os, p.arch)
		if err := r.build(ctx, p); err != nil {
			return err
		}
		if err := r.pack(p); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) build(ctx context.Context, p platform) error {
	args := []string{"build", "-ldflags", "-s -w -X main.release=" + r.version, "-o", r.binDir(p) + "/"}
	for _, program := range image.Programs {
		if p.os == "linux" || slices.Contains(commandLine, program) {
			args = append(args, "./cmd/"+path.Base(program))
		}
	}
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	_, err := output(cmd)
	return err
}

func (r *release) pack(p platform) error {
	files := image.NewLayer()
	for _, program := range commandLine {
		files.Program(path.Base(program), filepath.Join(r.binDir(p), path.Base(program)))
	}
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
