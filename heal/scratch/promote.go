package scratch

import (
	"os"
	"path/filepath"
	"syscall"
)

// Promote asks a standby that has begun its recovery to end it, once it has replayed all the WAL that it can find.
// Connect then waits for that, if hot_standby is off.
func (s *Server) Promote() error {
	if err := os.WriteFile(filepath.Join(s.options.Data, "promote"), nil, 0o600); err != nil {
		return err
	}
	return s.postmaster.Signal(syscall.SIGUSR1)
}
