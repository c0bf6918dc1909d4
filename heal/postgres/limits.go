package postgres

import (
	"context"
	"strconv"
)

// limits are the parameters that must not be lower on a standby than on its primary, each with its label in the
// control file, where a standby learns the primary's value.
var limits = map[string]string{
	"max_connections":           "max_connections setting",
	"max_worker_processes":      "max_worker_processes setting",
	"max_wal_senders":           "max_wal_senders setting",
	"max_prepared_transactions": "max_prepared_xacts setting",
	"max_locks_per_transaction": "max_locks_per_xact setting",
}

// floors holds the limits that the configuration sets lower than the primary runs with, and the primary's values.
// They stay in force until the primary itself has restarted.
func (c Config) floors(control Control) map[string]int {
	floors, wanted := map[string]int{}, c.tunable()
	for name, label := range limits {
		running, _ := strconv.Atoi(control[label]) // an unread control file sets no floor
		if configured, err := strconv.Atoi(wanted[name]); err == nil && configured < running {
			floors[name] = running
		}
	}
	return floors
}

// Floors reads the primary's limits anew, for the next Reload to go by, and gives those that the configuration
// would lower.
func (s *Server) Floors(ctx context.Context, c Config) (map[string]int, error) {
	control, err := s.instance.Control(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.control = control
	return c.floors(control), nil
}
