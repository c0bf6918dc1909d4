package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/show"
)

func validateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate [DIR]",
		Short: "Check the specs, pause flags and Operations",
		Long: "Check the specs, pause flags and Operations under DIR, by default the directory that git.path names, and show\n" +
			"the next times of each schedule. It works offline, through the controller's own code.",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	out, where := outputFlag(command), placeFlags(command, 0)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		result, _, err := where.validate(cmd, argument(args, 0))
		if err == nil {
			err = out.print(cmd, result, show.Valid(result))
		}
		if err != nil {
			return err
		}
		if out.value != "json" {
			cmd.PrintErr(show.Findings(result))
		}
		return yes(result.Valid)
	}
	return command
}

// validate goes by the repository that holds the directory, which need not be the working directory's.
func (p *place) validate(cmd *cobra.Command, dir string) (lint.Result, []*api.PostgresCluster, error) {
	fleet, err := client.Open(cmp.Or(dir, "."), p.Options)
	if err != nil {
		return lint.Result{}, nil, err
	}
	defer fleet.Close()
	return fleet.Validate(cmd.Context(), dir)
}
