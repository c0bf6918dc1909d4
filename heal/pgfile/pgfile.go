// Package pgfile owns the text of two of PostgreSQL's files: the control file as pg_controldata prints it, and
// postgresql.conf. It does no I/O.
package pgfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Limits are the parameters that must not be lower in recovery, and so on a standby, than they were when the WAL
// was written.
var Limits = []string{
	"max_connections", "max_worker_processes", "max_wal_senders", "max_prepared_transactions", "max_locks_per_transaction",
}

// labels are those of the parameters that the control file records.
var labels = map[string]string{
	"wal_level":                 "wal_level setting",
	"track_commit_timestamp":    "track_commit_timestamp setting",
	"max_connections":           "max_connections setting",
	"max_worker_processes":      "max_worker_processes setting",
	"max_wal_senders":           "max_wal_senders setting",
	"max_prepared_transactions": "max_prepared_xacts setting",
	"max_locks_per_transaction": "max_locks_per_xact setting",
}

// Control is a control file, by the labels of pg_controldata.
type Control map[string]string

// ParseControl reads all that pg_controldata has printed, in English. The file is not sound if that holds a warning,
// after which it prints the garbage all the same.
func ParseControl(output string) (control Control, sound bool) {
	if strings.Contains(strings.ToLower(output), "warning") {
		return nil, false
	}
	control = Control{}
	for line := range strings.Lines(output) {
		label, value, _ := strings.Cut(line, ":")
		control[label] = strings.TrimSpace(value)
	}
	return control, true
}

// SystemID identifies the initdb that the data comes from.
func (c Control) SystemID() string { return c["Database system identifier"] }

// Setting is the value that a parameter had where the WAL was written, or empty if the file does not record it.
func (c Control) Setting(name string) string {
	if label, recorded := labels[name]; recorded {
		return c[label]
	}
	return ""
}

// Set changes what Setting gives.
func (c Control) Set(name, value string) { c[labels[name]] = value }

// Conf is the text of a postgresql.conf with those settings, in which any value stays text.
func Conf(settings map[string]string) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`, "\r", `\r`)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text = fmt.Appendf(text, "%s = '%s'\n", name, quote.Replace(settings[name]))
	}
	return text
}
