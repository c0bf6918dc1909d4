package postgres

import (
	"strconv"
	"strings"
)

// limits are the parameters that must not be lower on a standby than on its primary, each with its label in the
// control file, where a standby learns the primary's value, and PostgreSQL's default.
var limits = map[string]struct{ label, builtIn string }{
	"max_connections":           {"max_connections setting", "100"},
	"max_worker_processes":      {"max_worker_processes setting", "8"},
	"max_wal_senders":           {"max_wal_senders setting", "10"},
	"max_prepared_transactions": {"max_prepared_xacts setting", "0"},
	"max_locks_per_transaction": {"max_locks_per_xact setting", "64"},
}

// floors holds the limits that the configuration would set too low for recovery, with the values that they need.
func (c Config) floors(control Control) map[string]int {
	floors := map[string]int{}
	for name, limit := range limits {
		if needed, _ := strconv.Atoi(control[limit.label]); needed > c.limit(name) {
			floors[name] = needed
		}
	}
	return floors
}

// limit is the configured value of one of the limits.
func (c Config) limit(name string) int {
	value, ok := c.defaults()[name]
	if !ok {
		value = limits[name].builtIn
	}
	for given, text := range c.Parameters {
		if strings.EqualFold(given, name) {
			value = text
		}
	}
	n, _ := strconv.Atoi(value)
	return n
}
