package main

import (
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pgkeel/pgkeel/sync/controller"
)

func syncCommand() *cobra.Command {
	o := controller.Options{Pod: os.Getenv("POD_NAME"), Namespace: os.Getenv("POD_NAMESPACE"), PodIP: os.Getenv("POD_IP")}
	var webhooks string
	var seen *observed
	command := &cobra.Command{
		Use:   "sync",
		Short: "Apply what Git declares and commit the status (run by the chart)",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			rules := clientcmd.NewDefaultClientConfigLoadingRules()
			if o.Kubernetes, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig(); err != nil {
				return err
			}
			if webhooks != "" {
				if o.Webhooks, err = net.Listen("tcp", webhooks); err != nil {
					return err
				}
			}
			// Most of the heap is caches that stay, and by default Go lets garbage grow as large again.
			debug.SetGCPercent(50)
			if o.Metrics, err = seen.start(cmd); err != nil {
				return err
			}
			o.Log = slog.Default()
			return controller.Run(cmd.Context(), o)
		},
	}
	seen = observedFlags(command)
	flags := command.Flags()
	flags.StringVar(&o.URL, "git-url", "", "the repository")
	flags.StringVar(&o.Branch, "git-branch", "main", "the source branch")
	flags.StringVar(&o.Path, "git-path", ".", "the directory that declares the clusters")
	flags.StringVar(&o.StatusBranch, "git-status-branch", "pgkeel/status", "the branch for status commits")
	flags.StringVar(&o.Credentials, "git-credentials", "", "the directory in which the Git Secret is mounted")
	flags.StringVar(&o.StatusURL, "git-status-url", "", "another repository for the status branch")
	flags.StringVar(&o.StatusCredentials, "git-status-credentials", "", "the directory of that repository's Secret (default --git-credentials)")
	flags.StringVar(&o.Author, "git-author", "", `who makes the status commits (default "pgkeel <pgkeel@localhost>")`)
	flags.BoolVar(&o.Verify, "git-verify", false, "heed only commits that a trusted key has signed")
	flags.StringVar(&webhooks, "webhook-address", "", "where to listen for webhooks, such as :8080")
	flags.DurationVar(&o.Interval, "git-interval", 10*time.Second, "the time between polls")
	flags.StringSliceVar(&o.Bounds.Namespaces, "namespaces", nil, "where databases may be created")
	flags.StringSliceVar(&o.Bounds.Images, "allow-images", nil, "patterns for the PostgreSQL images that specs may name (default all)")
	flags.StringSliceVar(&o.Bounds.Provisioners, "allow-provisioners", nil, "patterns for the provisioners that specs may name (default all)")
	flags.StringSliceVar(&o.Bounds.Endpoints, "allow-endpoints", nil, "patterns for the stores that specs may name (default all)")
	flags.StringSliceVar(&o.Bounds.ImportHosts, "allow-import-hosts", nil, "patterns for the hosts that specs may import from (default all)")
	flags.StringVar(&o.Agent.Name, "image", "", "the pgkeel image, which brings the agent to each database pod")
	flags.StringVar((*string)(&o.Agent.PullPolicy), "image-pull-policy", "IfNotPresent", "when to pull that image")
	for _, name := range []string{"git-url", "namespaces", "image"} {
		cobra.CheckErr(command.MarkFlagRequired(name))
	}
	return command
}
