//go:build image

package main

import (
	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/policy/names"
)

// archiverProgram is the image's own, so that the controller carries no cloud library in its memory.
func archiverProgram() (string, error) { return names.ImageArchiver, nil }

func archiverCommands() []*cobra.Command { return nil }
