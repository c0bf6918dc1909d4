package agent

import (
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Install copies the running program into a directory, from which a stock PostgreSQL image can run it.
func Install(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, filepath.Base(names.ImageAgent)), program, 0o755) //nolint:gosec // it is a program
}
