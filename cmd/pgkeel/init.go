package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/scaffold"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/show"
)

func initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Lay out a repository with a first cluster",
		Long: "Lay out a repository: the chart's values, a first cluster as a base and an overlay, a schema for editors and\n" +
			"a kustomize configuration. It commits nothing. Run it again to refresh the last two.",
		Example: "  pgkeel init fleet --cluster prod/shop --remote git@git.example.com:team/fleet.git",
		Args:    cobra.MaximumNArgs(1),
	}
	var o client.Options
	out, flags := outputFlag(command), command.Flags()
	cluster := flags.String("cluster", "prod/app", "the first cluster, as namespace/name")
	flags.StringVar(&o.Path, "path", "clusters", "the directory that declares the clusters")
	flags.StringVar(&o.Remote, "remote", "", "the repository's URL, or the name of a remote that has it (default origin)")
	flags.StringVar(&o.Branch, "branch", "", "the source branch (default the clone's, or main)")
	flags.StringVar(&o.StatusBranch, "status-branch", scaffold.DefaultStatusBranch, "the status branch")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		namespace, name, ok := strings.Cut(*cluster, "/")
		if !ok {
			return errors.New("--cluster must be namespace/name, such as prod/shop")
		}
		dir := cmp.Or(argument(args, 0), ".")
		done, err := client.Init(cmd.Context(), dir, names.Cluster{Namespace: namespace, Name: name}, o)
		if err != nil {
			return err
		}
		return out.print(cmd, done, show.Scaffolded(done, dir))
	}
	return command
}

func schemaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "schema",
		Short:             "Print the JSON Schema of a PostgresCluster or an Operation, for editors",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	schemas := map[string]func() ([]byte, error){api.KindCluster: scaffold.Schema, api.KindOperation: scaffold.OperationSchema}
	kind := choiceFlag(command, "kind", "", "the kind to describe", api.KindCluster, api.KindOperation)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		schema, err := schemas[kind.value]()
		if err == nil {
			_, err = cmd.OutOrStdout().Write(schema)
		}
		return err
	}
	return command
}

// argument is one that may be left out.
func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}
