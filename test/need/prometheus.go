package need

import (
	"path/filepath"
	"testing"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Promtool asks for Prometheus's promtool, and returns its path.
func Promtool(t testing.TB) string {
	t.Helper()
	dir, err := tools.PrometheusBin(t.Context())
	if err != nil {
		missing(t, err)
	}
	return filepath.Join(dir, "promtool")
}
