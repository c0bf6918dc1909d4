package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/show"
)

func planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [FROM [TO]]",
		Short: "Say what a change will do to each cluster",
		Long: "Say what the step from one revision to another will do to each cluster. FROM defaults to where you left\n" +
			"the source branch, and TO to the work tree. It works offline, and exits with 1 if the change would be refused.",
		Example: "  pgkeel plan\n" +
			"  pgkeel plan HEAD~1 HEAD\n" +
			"  pgkeel plan -o markdown > comment.md",
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out, where := outputFlag(command, "markdown"), placeFlags(command, sourceBranch)
	command.RunE = where.run(func(cmd *cobra.Command, fleet *client.Fleet, args []string) error {
		forecast, err := fleet.Plan(cmd.Context(), argument(args, 0), argument(args, 1))
		if err != nil {
			return err
		}
		text := show.Plan
		if out.value == "markdown" {
			text = show.Comment
		}
		return cmp.Or(out.print(cmd, forecast, text(forecast)), yes(!forecast.Refused))
	})
	return command
}
