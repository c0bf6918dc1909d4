package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/sync/client"
	"github.com/pgkeel/pgkeel/sync/show"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [CLUSTER...]",
		Short: "Show how the clusters are",
		Long: "Show what the status branch says of the clusters, trouble first. It exits with 1 if there is any.\n" +
			"A cluster is namespace/name, or its name where that is unique. namespace/ stands for all in it.",
		Example: "  pgkeel status\n  pgkeel status prod/shop",
	}
	out, where := outputFlag(command), placeFlags(command, statusBranch)
	command.RunE = where.run(func(cmd *cobra.Command, fleet *client.Fleet, args []string) error {
		status, err := fleet.Status(cmd.Context(), args)
		if err != nil {
			return err
		}
		return cmp.Or(out.print(cmd, status, show.Status(status)), yes(status.Healthy))
	})
	return command
}

func logCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "log [CLUSTER...]",
		Short:   "Show what has happened, oldest first",
		Example: "  pgkeel log prod/shop --since 24h\n  pgkeel log --follow",
	}
	out, where, watch := outputFlag(command), placeFlags(command, statusBranch), watchFlags(command, 0)
	since := momentFlag(command, "since", "", -1, "show all from this long ago, or from this time")
	last := command.Flags().UintP("last", "n", 50, "show this many entries, or 0 for all")
	follow := command.Flags().BoolP("follow", "f", false, "go on with new entries")
	command.RunE = where.run(func(cmd *cobra.Command, fleet *client.Fleet, args []string) error {
		reading := client.Reading{Clusters: args, Last: int(*last), Since: since.Time, Follow: *follow}
		if cmd.Flags().Changed("since") && !cmd.Flags().Changed("last") {
			reading.Last = 0
		}
		return fleet.Log(cmd.Context(), reading, *watch, func(entry client.Entry) error { return out.print(cmd, entry, show.Entry(entry)) })
	})
	return command
}

func waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait [CLUSTER...]",
		Short: "Block until a commit is live or refused",
		Long: "Block until what a commit declares is in force: its specs, its pause flags and its Operations.\n" +
			"It exits with 0 then, also if a later commit has overtaken this one and is live; with 1 if any of it is\n" +
			"refused or fails; and with 3 if time runs out. Name clusters, or give --since, to leave out the rest of the fleet.",
		Example: "  git push && pgkeel wait\n  pgkeel wait prod/ --commit \"$SHA\" --since \"$BEFORE\" --timeout 30m",
	}
	var goal client.Goal
	out, where, watch := outputFlag(command), placeFlags(command, sourceBranch|statusBranch), watchFlags(command, 15*time.Minute)
	command.Flags().StringVar(&goal.Revision, "commit", "HEAD", "the commit to wait for")
	command.Flags().StringVar(&goal.Since, "since", "", "wait only for what has changed after this commit")
	command.RunE = where.run(func(cmd *cobra.Command, fleet *client.Fleet, args []string) error {
		goal.Clusters = args
		arrival, err := fleet.Wait(cmd.Context(), goal, *watch)
		if err != nil {
			return err
		}
		return cmp.Or(out.print(cmd, arrival, show.Arrival(arrival)), exitFor(cmd, arrival.Outcome))
	})
	return command
}
