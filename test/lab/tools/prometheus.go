package tools

import (
	"context"
	"os"
	"path/filepath"
)

// Prometheus is the path of the server. It is conda-forge's, because Debian's cannot discover pods.
func Prometheus(ctx context.Context) (string, error) {
	dir := filepath.Join(Home(), "tools", "prometheus-server")
	return filepath.Join(dir, "bin", "prometheus"), Cache(dir, []string{"prometheus"}, func() error { return conda(ctx, dir, "prometheus") })
}

// Promtool is the path of promtool. It is Debian's, because conda-forge has none.
func Promtool(ctx context.Context) (string, error) {
	dir, packages := filepath.Join(Home(), "tools", "prometheus"), []string{"prometheus"}
	return filepath.Join(dir, "usr", "bin", "promtool"), Cache(dir, packages, func() error {
		if os.Geteuid() == 0 {
			_ = Run(ctx, "apt-get", "update", "-qq") // the download reports what matters
		}
		return unpack(ctx, dir, packages)
	})
}
