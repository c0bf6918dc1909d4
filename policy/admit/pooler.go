package admit

import (
	"maps"
	"regexp"
	"slices"

	"github.com/pgkeel/pgkeel/policy/api"
)

const maxPoolers = 20

var poolerPath = Path{"spec", "pooler"}

type form struct {
	pattern *regexp.Regexp
	what    string
}

var (
	count   = form{regexp.MustCompile(`^[0-9]{1,9}$`), "a whole number"}
	seconds = form{regexp.MustCompile(`^[0-9]{1,9}(\.[0-9]{1,6})?$`), "a number of seconds"}
	toggle  = form{regexp.MustCompile(`^[01]$`), "0 or 1"}
	words   = form{regexp.MustCompile(`^\w[\w., ]{0,999}$`), "names with commas between them"}
)

// poolerParameters are the settings of PgBouncer that a spec may choose. It does not start with one that it cannot read.
var poolerParameters = map[string]form{
	"max_client_conn": count, "default_pool_size": count, "min_pool_size": count, "reserve_pool_size": count,
	"max_db_connections": count, "max_user_connections": count, "max_prepared_statements": count, "stats_period": count,
	"reserve_pool_timeout": seconds, "server_lifetime": seconds, "server_idle_timeout": seconds, "server_check_delay": seconds,
	"client_login_timeout": seconds, "client_idle_timeout": seconds, "idle_transaction_timeout": seconds,
	"query_timeout": seconds, "query_wait_timeout": seconds, "cancel_wait_timeout": seconds,
	"log_connections": toggle, "log_disconnections": toggle, "log_pooler_errors": toggle, "log_stats": toggle,
	"application_name_add_host": toggle, "server_round_robin": toggle,
	"ignore_startup_parameters": words, "track_extra_parameters": words,
}

func (e *Errors) checkPooler(pooler api.Pooler) {
	if !imageName.MatchString(pooler.Image) {
		e.add(poolerPath.child("image"), "must name an image that has pgbouncer")
	}
	if n := pooler.Instances; n != nil && (*n < 1 || *n > maxPoolers) {
		e.add(poolerPath.child("instances"), "must be from 1 to %d", maxPoolers)
	}
	if pooler.Mode != "" {
		checkChoice(e, poolerPath.child("mode"), pooler.Mode, "transaction", "session")
	}
	checkEach(e, poolerPath.child("parameters"), pooler.Parameters, maxEntries, poolerParameterFault)
	e.checkResources(poolerPath.child("resources"), pooler.Resources, minPoolerMemory)
}

func poolerParameterFault(name string, value api.Value) string {
	switch form, ok := poolerParameters[name]; {
	case !ok:
		return "is not among the settings of PgBouncer that can be set" + Suggest(name, slices.Sorted(maps.Keys(poolerParameters)))
	case !form.pattern.MatchString(string(value)):
		return "must be " + form.what
	}
	return ""
}
