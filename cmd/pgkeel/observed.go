package main

import (
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/pgkeel/pgkeel/observe/metrics"
)

// observed is how a part of the controller is seen from outside: its log and its metrics.
type observed struct{ address string }

func observedFlags(command *cobra.Command) *observed {
	o := new(observed)
	command.Flags().StringVar(&o.address, "metrics-address", "", "where to serve /metrics, such as :9188")
	return o
}

// start makes the default logger write JSON, and serves the metrics if they have an address.
func (o *observed) start(cmd *cobra.Command) (*metrics.Endpoint, error) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil)))
	klog.SetSlogLogger(slog.Default())
	if o.address == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", o.address)
	if err != nil {
		return nil, err
	}
	return metrics.Serve(cmd.Context(), listener, map[string]string{metrics.Part: cmd.Name(), metrics.Installation: os.Getenv("POD_NAMESPACE")}), nil
}
