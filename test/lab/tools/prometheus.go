package tools

import (
	"context"
	"os"
	"path/filepath"
)

// PrometheusBin is the directory that holds prometheus and promtool. The first call fetches them.
func PrometheusBin(ctx context.Context) (string, error) {
	dir, packages := filepath.Join(Home(), "tools", "prometheus"), []string{"prometheus"}
	return filepath.Join(dir, "usr", "bin"), Cache(dir, packages, func() error {
		if os.Geteuid() == 0 {
			_ = Run(ctx, "apt-get", "update", "-qq") // the download reports what matters
		}
		return unpack(ctx, dir, packages)
	})
}
