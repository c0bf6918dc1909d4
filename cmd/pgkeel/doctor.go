package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/observe/doctor"
	"github.com/pgkeel/pgkeel/observe/live"
)

// doctorPatience bounds an examination, since the API server may be what is ill.
const doctorPatience = time.Minute

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor [CLUSTER]",
		Short: "Explain what is wrong, and what to do next",
		Long: "Examine a cluster and the controller that runs it, or else all of them, through Kubernetes. It changes nothing,\n" +
			"and works while Git or the controller is down. It exits with 1 if it finds a problem.",
		Example:           "  pgkeel doctor\n  pgkeel doctor prod/shop -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out, where := outputFlag(command), liveFlags(command)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := live.Open(*where)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), doctorPatience, errors.New("the API server has not answered for a minute"))
		defer cancel()
		facts, err := doctor.Gather(ctx, client, argument(args, 0))
		if err != nil {
			return err
		}
		diagnosis := doctor.Diagnose(facts)
		return cmp.Or(out.print(cmd, diagnosis, diagnosis.String()), yes(diagnosis.Healthy))
	}
	return command
}
