// Package bouncer owns what people may set in PgBouncer, and the document in which that reaches a pooler's pods.
package bouncer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// Format is the version of Settings as it is stored.
const Format = 1

// The modes of pooling.
const (
	Transaction = "transaction"
	Session     = "session"
)

// Settings is the part of the spec that a pooler takes up without a restart.
type Settings struct {
	Format     int               `json:"format"`
	Mode       string            `json:"mode"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// Parse reads stored settings, and holds them to the rules that the spec was held to.
func Parse(stored []byte) (Settings, error) {
	var s Settings
	if err := json.Unmarshal(stored, &s); err != nil {
		return Settings{}, fmt.Errorf("the pooler's settings: %w", err)
	}
	if s.Format > Format {
		return Settings{}, errors.New("the pooler's settings need a newer pgkeel")
	}
	if s.Mode != Transaction && s.Mode != Session {
		return Settings{}, fmt.Errorf("the pooler's mode %q is neither %s nor %s", s.Mode, Transaction, Session)
	}
	for name, value := range s.Parameters {
		if fault := Fault(name, value); fault != "" {
			return Settings{}, fmt.Errorf("the pooler's parameter %q %s", name, fault)
		}
	}
	return s, nil
}

// form is what a value must look like.
type form struct {
	pattern *regexp.Regexp
	text    string
}

var (
	count   = form{regexp.MustCompile(`^(0|[1-9]\d{0,8})$`), "a whole number"}
	seconds = form{regexp.MustCompile(`^\d{1,9}(\.\d{1,6})?$`), "a number of seconds"}
	flag    = form{regexp.MustCompile(`^[01]$`), "0 or 1"}
	list    = form{regexp.MustCompile(`^[\w., ]{0,500}$`), "names with commas between them"}
	line    = form{regexp.MustCompile(`^[ -~]{0,500}$`), "one line of up to 500 ASCII characters"}
)

// parameters are all that may be set. The rest name files, addresses or users, or are what authentication, TLS and
// pausing rest on.
var parameters = map[string]form{
	"default_pool_size": count, "min_pool_size": count, "reserve_pool_size": count, "reserve_pool_timeout": seconds,
	"max_client_conn": count, "max_db_connections": count, "max_user_connections": count,
	"max_db_client_connections": count, "max_user_client_connections": count, "max_prepared_statements": count,

	"server_lifetime": seconds, "server_idle_timeout": seconds, "server_connect_timeout": seconds,
	"server_check_delay": seconds, "server_check_query": line, "server_round_robin": flag,
	"server_reset_query": line, "server_reset_query_always": flag, "server_fast_close": flag,

	"client_idle_timeout": seconds, "client_login_timeout": seconds, "autodb_idle_timeout": seconds,
	"query_timeout": seconds, "query_wait_timeout": seconds, "query_wait_notify": count, "cancel_wait_timeout": seconds,
	"idle_transaction_timeout": seconds, "transaction_timeout": seconds,

	"ignore_startup_parameters": list, "track_extra_parameters": list, "application_name_add_host": flag,
	"disable_pqexec": flag, "max_packet_size": count,
	"tcp_keepalive": flag, "tcp_keepcnt": count, "tcp_keepidle": count, "tcp_keepintvl": count, "tcp_user_timeout": count,

	"log_connections": flag, "log_disconnections": flag, "log_pooler_errors": flag, "log_stats": flag, "stats_period": count,
}

// Names are those of the parameters that may be set, in order.
func Names() []string { return slices.Sorted(maps.Keys(parameters)) }

// Fault says why a parameter may not be set to that value, or is empty.
func Fault(name, value string) string {
	switch form, known := parameters[name]; {
	case name == "pool_mode":
		return "is set by pooler.mode"
	case !known:
		return "is not among the PgBouncer settings that pgkeel leaves to you"
	case !form.pattern.MatchString(value):
		return "must be " + form.text
	}
	return ""
}
