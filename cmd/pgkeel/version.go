package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// release is set by the linker in a release's build.
var release string

// version is the release, or else what Go derived from the module's tag or commit.
func version() string {
	var derived string
	if info, ok := debug.ReadBuildInfo(); ok {
		derived = strings.TrimPrefix(info.Main.Version, "v")
	}
	return cmp.Or(release, derived, "(devel)")
}

func versionCommand() *cobra.Command {
	command := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	out := outputFlag(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		return out.print(cmd, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform},
			fmt.Sprintln("pgkeel", version(), runtime.Version(), platform))
	}
	return command
}
