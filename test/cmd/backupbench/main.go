//go:build linux

// Backupbench measures backups, restores and archiving beside pgBackRest, from the root of the repository and after
// make build.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pgkeel/pgkeel/test/bench/backup"
)

func main() {
	o := backup.Options{Progress: os.Stderr}
	flag.StringVar(&o.Program, "program", "bin/pgkeel-archiver", "the archiver to measure")
	flag.IntVar(&o.Rounds, "rounds", 3, "how often to measure each")
	flag.Int64Var(&o.Large, "large", 2048, "the size of the large database in MiB; 0 leaves it out")
	flag.Int64Var(&o.Backlog, "backlog", 512, "the size of the WAL backlog in MiB; 0 leaves it out")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	report, err := backup.Run(ctx, o)
	stop()
	fmt.Print("\n", report.Markdown())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
