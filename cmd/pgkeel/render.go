package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/show"
)

func renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "render [DIR]",
		Short: "Print the Kubernetes objects for the specs",
		Long: "Print the Kubernetes objects for the specs under DIR, by default the directory that git.path names.\n" +
			"It works offline, so it leaves out what only the controller knows: the values in the Secrets,\n" +
			"and the twin that it renders of a StorageClass which is not WaitForFirstConsumer.",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	var agent objects.Image
	out, where := output{choiceFlag(command, "output", "o", "YAML documents, or a line of JSON for each object", "yaml", "json")}, placeFlags(command, 0)
	command.Flags().StringVar(&agent.Name, "image", "pgkeel:dev", "the pgkeel image, which brings the agent to each database pod")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		result, clusters, err := where.validate(cmd, argument(args, 0))
		if err != nil {
			return err
		}
		if cmd.PrintErr(show.Findings(result)); !result.Valid {
			return verdict(exitNo)
		}
		for _, cluster := range clusters {
			manifests, err := objects.Preview(cluster, agent)
			if err != nil {
				return err
			}
			for _, manifest := range manifests {
				text, err := yaml.Marshal(manifest)
				if err == nil {
					err = out.print(cmd, manifest, "---\n"+string(text))
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	return command
}
