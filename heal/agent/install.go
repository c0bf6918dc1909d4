package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Install copies pgkeel's programs into a directory, from which a stock PostgreSQL image can run them.
// It adds a list of users, because PostgreSQL's programs look theirs up and each image has another.
func Install(dir string) error {
	users := fmt.Appendf(nil, "root:x:0:0::/:/bin/false\npostgres:x:%d:%d::/tmp:/bin/sh\n", os.Getuid(), os.Getgid())
	return errors.Join(
		install(names.ImageAgent, dir), install(names.ImageArchiver, dir),
		os.WriteFile(filepath.Join(dir, names.UsersFile), users, 0o644), //nolint:gosec // it holds no password
	)
}

func install(program, dir string) error {
	from, err := os.Open(program)
	if err != nil {
		return err
	}
	to, err := os.OpenFile(filepath.Join(dir, filepath.Base(program)), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755) //nolint:gosec // it is a program
	if err != nil {
		return errors.Join(err, from.Close())
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, from.Close(), to.Close())
}

// Try says what keeps this image from running the pod's data, if anything does.
func Try(ctx context.Context) error {
	return (&postgres.Instance{Data: dataDir, Run: "/"}).Suits(ctx)
}
