// Command pgkeel is the command line and the controller.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // a pipeline's container may have no time zones, and schedules must read the same there

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/sandbox"
)

// The exit codes besides 0.
const (
	exitNo          = 1 // the answer is no: invalid, refused, failed or in trouble
	exitNoAnswer    = 2 // the command could not do its work
	exitTimeout     = 3
	exitInterrupted = 130
)

// verdict is an answer other than yes. The command has explained it already.
type verdict int

func (v verdict) Error() string { return fmt.Sprint("exit status ", int(v)) }

// yes turns an answer into a command's result.
func yes(answer bool) error {
	if answer {
		return nil
	}
	return verdict(exitNo)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends a command that does not heed the first.
	context.AfterFunc(ctx, stop)
	err := rootCommand().ExecuteContext(ctx)
	switch code, answered := errors.AsType[verdict](err); {
	case answered:
		os.Exit(int(code))
	case err != nil && ctx.Err() != nil:
		os.Exit(exitInterrupted)
	case err != nil:
		fmt.Fprintln(os.Stderr, "pgkeel:", err)
		os.Exit(exitNoAnswer)
	}
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "pgkeel",
		Short: "Run PostgreSQL on Kubernetes from a Git repository",
		Long: "Run PostgreSQL on Kubernetes from a Git repository. Begin with pgkeel init.\n\n" +
			"Most commands work through your own git, and need no access to Kubernetes. They exit with 0 for yes,\n" +
			"1 for no (invalid, refused, failed, in trouble), 2 if they could not do their work, and 3 if time ran out.",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Before you push", initCommand(), validateCommand(), planCommand(), renderCommand(), schemaCommand())
	group("After you push", waitCommand(), statusCommand(), logCommand())
	group("Stepping in", pauseCommand(), resumeCommand(), operationCommand(api.Switchover), operationCommand(api.Restart),
		operationCommand(api.Rebuild), operationCommand(api.Promote), operationCommand(api.Destroy))
	group("Backups", operationCommand(api.TakeBackup), backupsCommand(), restoreCommand())
	group("Moving in", convertCommand(), operationCommand(api.Cutover))
	group("With access to Kubernetes", psqlCommand(), doctorCommand())
	group("The controller", syncCommand(), healCommand())
	root.AddCommand(versionCommand(), sandboxCommand())
	root.AddCommand(archiverCommands()...)
	return root
}

func sandboxCommand() *cobra.Command {
	return &cobra.Command{
		Use:    sandbox.Command,
		Short:  "Build kustomizations for the pgkeel process that started this one",
		Hidden: true,
		RunE:   func(cmd *cobra.Command, _ []string) error { return sandbox.Serve(cmd.InOrStdin(), cmd.OutOrStdout()) },
	}
}
