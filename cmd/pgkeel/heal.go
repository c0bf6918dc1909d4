package main

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pgkeel/pgkeel/heal/act"
	"github.com/pgkeel/pgkeel/kubeapi"
)

func healCommand() *cobra.Command {
	o := act.Options{Pod: os.Getenv("POD_NAME"), Namespace: os.Getenv("POD_NAMESPACE")}
	var seen *observed
	command := &cobra.Command{
		Use:   "heal",
		Short: "Keep the databases alive (run by the chart)",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Metrics, err = seen.start(cmd); err != nil {
				return err
			}
			debug.SetGCPercent(50) // its caches are most of its heap, and change little
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
			if err != nil {
				return err
			}
			// A lost node fails many clusters over at once, and each has one request under way at most.
			config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
			client, err := kubeapi.New(config)
			if err != nil {
				return err
			}
			return act.Run(cmd.Context(), client, o)
		},
	}
	seen = observedFlags(command)
	command.Flags().StringSliceVar(&o.Namespaces, "namespaces", nil, "where the databases are")
	cobra.CheckErr(command.MarkFlagRequired("namespaces"))
	return command
}
