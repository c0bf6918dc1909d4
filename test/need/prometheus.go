package need

import (
	"testing"

	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// Promtool asks for Prometheus's promtool, and returns its path.
func Promtool(t testing.TB) string {
	t.Helper()
	path, err := tools.Promtool(t.Context())
	if err != nil {
		missing(t, err)
	}
	return path
}
