//go:build !image

package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/heal/archive"
	_ "github.com/pgkeel/pgkeel/heal/archive/clouds"
	"github.com/pgkeel/pgkeel/heal/archiver"
)

// archiverProgram is this program, so that one file is all that a person needs to restore.
func archiverProgram() (string, error) { return os.Executable() }

func archiverCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:    archiver.ServeCommand,
		Short:  "Work on a bucket for the pgkeel process that started this one",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return archive.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}}
}
