// Command pgkeel-agent runs in each database pod, as PostgreSQL's parent, and in each pooler's pod as PgBouncer's.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/pgkeel/pgkeel/heal/agent"
	"github.com/pgkeel/pgkeel/heal/pooler"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/names"
)

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	if err := run(os.Args[1:]); err != nil {
		slog.Error(err.Error())
		if fault, ok := errors.AsType[postgres.Unsuitable](err); ok {
			_ = os.WriteFile("/dev/termination-log", []byte(fault.Error()), 0) // for the status; the log has it anyway
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	cluster := names.Cluster{Namespace: os.Getenv(names.EnvNamespace), Name: os.Getenv(names.EnvCluster)}
	switch {
	case len(args) == 2 && args[0] == "install":
		return agent.Install(args[1])
	case len(args) == 1 && args[0] == "try":
		return agent.Try(context.Background())
	case len(args) == 1 && args[0] == "pool":
		runtime.GOMAXPROCS(2) // it only carries what one thread of PgBouncer sends
		terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		return pooler.Run(terminated, pooler.InPod(cluster))
	case len(args) == 1 && args[0] == "run":
		// The pod's memory and cores are PostgreSQL's. With only one, a report would queue behind an fsync.
		runtime.GOMAXPROCS(2)
		debug.SetGCPercent(50)
		// SIGINT is the stop signal that the official PostgreSQL image asks for.
		terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		memory, _ := strconv.ParseInt(os.Getenv(names.EnvMemory), 10, 64) // it is unset where there is no limit
		return agent.Run(terminated, agent.Options{
			Cluster: cluster,
			Pod:     os.Getenv(names.EnvPod), Address: os.Getenv(names.EnvPodIP), Memory: memory, PostgresLog: os.Stderr,
		})
	}
	return errors.New("usage: pgkeel-agent install DIR | try | run | pool")
}
