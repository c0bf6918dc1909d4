package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/render/objects"
)

func renderCommand() *cobra.Command {
	var agent objects.Image
	command := &cobra.Command{
		Use:   "render DIR",
		Short: "Print the Kubernetes objects for the specs under a directory",
		Long: "Print the Kubernetes objects for the specs under DIR, the directory that git.path names.\n" +
			"It works offline, so it leaves out what only the controller knows: the values in the Secrets,\n" +
			"and the twin that it renders of a StorageClass which is not WaitForFirstConsumer.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			clusters, err := load(cmd, args[0])
			if err != nil {
				return err
			}
			for _, declared := range clusters {
				manifests, err := objects.Preview(declared.Cluster, agent)
				if err != nil {
					return err
				}
				for _, manifest := range manifests {
					text, err := yaml.Marshal(manifest)
					if err != nil {
						return err
					}
					if _, err := fmt.Fprintf(cmd.OutOrStdout(), "---\n%s", text); err != nil {
						return err
					}
				}
			}
			return nil
		},
	}
	command.Flags().StringVar(&agent.Name, "image", "pgkeel:dev", "the pgkeel image, which brings the agent to each database pod")
	return command
}
