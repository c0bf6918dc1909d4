// Command pgkeel-archiver does all of a database pod's work on a bucket, one job in each run.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	_ "golang.org/x/crypto/x509roots/fallback" // the official PostgreSQL image has no CA bundle

	"github.com/pgkeel/pgkeel/heal/archive"
	_ "github.com/pgkeel/pgkeel/heal/archive/clouds"
	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
)

func main() {
	// The pod's memory is PostgreSQL's, and the heap is a few large buffers, which are cheap to collect.
	debug.SetGCPercent(25)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == archiver.ServeCommand:
		return archive.Serve(ctx, os.Stdin, os.Stdout)
	case len(args) > 0 && args[0] == "verify":
		flags := flag.NewFlagSet("verify", flag.ExitOnError)
		ring := flags.String("keyring", filepath.Join(names.RingDir, names.KeyRing), "the file that holds the store's keys")
		result := flags.String("result", "/dev/termination-log", "the file for one line of result")
		volume := flags.String("volume", names.DataDir, "the directory to restore into")
		_ = flags.Parse(args[1:]) // it exits
		line, err := verify(ctx, *ring, filepath.Join(*volume, "verify"))
		if err != nil {
			line = strings.ReplaceAll(err.Error(), "\n", "; ")
		} else {
			fmt.Println(line)
		}
		return errors.Join(err, os.WriteFile(*result, []byte(line+"\n"), 0o600))
	}
	return errors.New("usage: pgkeel-archiver serve | pgkeel-archiver verify [--keyring FILE] [--result FILE] [--volume DIR]")
}

func verify(ctx context.Context, ringFile, data string) (string, error) {
	client := archiver.Client{Cluster: names.Cluster{Namespace: os.Getenv(names.EnvNamespace), Name: os.Getenv(names.EnvCluster)}}
	client.Memory, _ = strconv.ParseInt(os.Getenv(names.EnvMemory), 10, 64) // it is unset where there is no limit
	if err := json.Unmarshal([]byte(os.Getenv(names.EnvStore)), &client.Store); err != nil {
		return "", fmt.Errorf("%s: %w", names.EnvStore, err)
	}
	job := archiver.RestoreJob{Data: data}
	job.Target.Life = os.Getenv(names.EnvLife)
	if parameters := os.Getenv(names.EnvParameters); parameters != "" {
		if err := json.Unmarshal([]byte(parameters), &job.Parameters); err != nil {
			return "", fmt.Errorf("%s: %w", names.EnvParameters, err)
		}
	}
	stored, err := os.ReadFile(ringFile)
	if err != nil {
		return "", err
	}
	ring, err := keyring.Parse(stored)
	if err != nil {
		return "", err
	}
	if ring.Backup != nil {
		client.Keys = *ring.Backup
	}
	opened, err := archive.Open(ctx, client)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	return opened.Verify(ctx, job, func(p archiver.Progress) { fmt.Println(p) })
}
