//go:build linux

// Fleet runs the fleet benchmark alone, from the root of the repository and after make build.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pgkeel/pgkeel/test/bench/fleet"
)

func main() {
	o := fleet.Options{Progress: os.Stderr}
	flag.StringVar(&o.Program, "program", fleet.DefaultProgram, "the pgkeel to measure")
	flag.IntVar(&o.Large, "large", fleet.DefaultLarge, "the size of the large fleet; 100 or less leaves it out")
	flag.StringVar(&o.Dir, "dir", "", "an empty directory in which to leave the logs and repositories")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	report, err := fleet.Run(ctx, o)
	stop()
	fmt.Print("\n", report.Markdown())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
