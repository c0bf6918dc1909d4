package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/observe/live"
)

func liveFlags(command *cobra.Command) *live.Options {
	o := new(live.Options)
	command.Flags().StringVar(&o.Kubeconfig, "kubeconfig", "", "the kubeconfig (default as for kubectl)")
	command.Flags().StringVar(&o.Context, "context", "", "its context (default the current one)")
	return o
}

func psqlCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "psql [flags] CLUSTER [ARGUMENT...]",
		Short: "Open a session on the primary",
		Long: "Run psql as the superuser inside the primary's pod, through Kubernetes. What follows the cluster goes to psql,\n" +
			"and psql's exit code comes back. It cannot see your files: give a script on standard input.",
		Example:           "  pgkeel psql prod/shop app\n  pgkeel psql prod/shop -Atc 'select now()'\n  pgkeel psql prod/shop -v ON_ERROR_STOP=1 app < schema.sql",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	where := liveFlags(command)
	instance := command.Flags().String("instance", "", "another pod than the primary's")
	command.Flags().SetInterspersed(false)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := live.Open(*where)
		if err != nil {
			return err
		}
		s := live.Session{Pod: *instance, Args: args[1:], In: os.Stdin, Out: os.Stdout, Err: cmd.ErrOrStderr()}
		if argument(args, 1) == "--" { // as people write it for kubectl exec
			s.Args = args[2:]
		}
		if s.Cluster, err = client.Resolve(cmd.Context(), args[0]); err == nil && s.Pod == "" {
			s.Pod, err = client.Primary(cmd.Context(), s.Cluster)
		}
		if err != nil {
			return err
		}
		code, err := client.Psql(cmd.Context(), s)
		if code != 0 {
			return verdict(code)
		}
		return err
	}
	return command
}
