package admit

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	maxParameters = 500
	maxValue      = 1000
	minSenders    = 10
)

// parameterName is an identifier, with a prefix where the setting is an extension's.
var parameterName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,62}(\.[a-zA-Z_][a-zA-Z0-9_]{0,62}){0,2}$`)

// forbidden are the parameters that a push cannot set, as path.Match patterns in lower case.
var forbidden = []struct {
	because  string
	patterns []string
}{
	{"the safety of commits rests on it", []string{
		"synchronous_*", "fsync", "full_page_writes", "wal_log_hints", "wal_sync_method", "data_sync_retry",
		"restart_after_crash", "allow_alter_system", "allow_system_table_mods", "allow_in_place_tablespaces",
		"zero_damaged_pages", "ignore_checksum_failure", "ignore_invalid_pages", "ignore_system_indexes",
	}},
	{"pgkeel sets it", []string{
		"hot_standby", "primary_*", "recovery_*", "archive_*", "promote_trigger_file", "listen_addresses", "port",
		"unix_socket_*", "ssl", "wal_retrieve_retry_interval", "wal_receiver_create_temp_slot", "logging_collector",
		"log_destination", "lc_messages", "cluster_name", "password_encryption", "pgkeel.*",
		"synchronized_standby_slots", "sync_replication_slots",
	}},
	{"it names a command or a path", []string{
		"*_command", "*.command", "*_file", "*.file", "*_filename", "*_dir", "*directory", "*_directories", "include*",
		"dynamic_library_path", "extension_control_path", "krb_server_keyfile", "jit_provider",
	}},
}

// harmless are the parameters that only look like forbidden ones.
var harmless = []string{"recovery_prefetch", "archive_timeout"}

func (e *Errors) checkParameters(parameters map[string]api.Value) {
	spelling := map[string]string{}
	checkEach(e, Path{"spec", "postgres", "parameters"}, parameters, maxParameters, func(name string, value api.Value) string {
		lower := strings.ToLower(name)
		if other, ok := spelling[lower]; ok {
			return "is the same setting as " + other
		}
		spelling[lower] = name
		return parameterFault(lower, string(value))
	})
}

func parameterFault(name, value string) string {
	if !parameterName.MatchString(name) {
		return "is not the name of a setting"
	}
	for _, group := range forbidden {
		if matchesAny(group.patterns, name) && !slices.Contains(harmless, name) {
			return "cannot be set: " + group.because
		}
	}
	switch {
	case len(value) > maxValue:
		return "is longer than 1000 bytes"
	case strings.ContainsFunc(value, unicode.IsControl):
		return "must hold no line breaks or other control characters"
	case name == "log_min_messages" && (strings.EqualFold(value, "fatal") || strings.EqualFold(value, "panic")):
		return "must be log or a lower level, since the agent reads the log"
	case name == "wal_level" && !strings.EqualFold(value, "replica") && !strings.EqualFold(value, "logical"):
		return "must be replica or logical"
	case (name == "max_wal_senders" || name == "max_replication_slots") && !atLeast(value, minSenders):
		return "must be a number from 10 up, since the standbys need their share"
	case strings.HasSuffix(name, "_libraries") && strings.Contains(value, "/"):
		return "must name libraries without a path"
	}
	return ""
}

func libraryFault(name string, _ bool) string {
	if !fileName.MatchString(name) {
		return "must be the name of one library, without a path"
	}
	return ""
}

func atLeast(value string, least int) bool {
	n, err := strconv.Atoi(value)
	return err == nil && n >= least
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing
		return matched
	})
}
