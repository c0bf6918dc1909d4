// Audit looks back on what has run on the lab that is up. It searches the site for credentials that have leaked, and
// compares the rights that the chart grants with the requests that the API server has logged.
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/pgkeel/pgkeel/test/lab"
	"github.com/pgkeel/pgkeel/test/rig"
)

func main() { rig.Main(run) }

func run(ctx context.Context, o rig.Options) (err error) {
	if _, err := lab.Attach(); err != nil {
		return err
	}
	o.Bare = true
	r, err := rig.Open(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	searched, leaks := r.Leaks(ctx)
	fmt.Printf("searched for %d credentials and lines of keys\n", searched)
	return errors.Join(leaks, compareRights(ctx, r))
}
