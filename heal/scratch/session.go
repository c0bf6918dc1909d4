package scratch

import (
	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/policy/inside"
)

// Shield holds the parameters with which a superuser's session starts. They outrank what the owner of a database may
// have set for it, so that nothing planted there runs with the superuser's rights, and keep statements out of the log.
func Shield() map[string]string {
	return map[string]string{
		"application_name":                    "pgkeel",
		"client_encoding":                     "UTF8",
		"search_path":                         "pg_catalog, pg_temp",
		"role":                                "none",
		"standard_conforming_strings":         "on",
		"statement_timeout":                   "0",
		"lock_timeout":                        "0",
		"idle_session_timeout":                "0",
		"idle_in_transaction_session_timeout": "0",
		"default_transaction_read_only":       "off",
		"default_transaction_isolation":       "read committed",
		"log_statement":                       "none",
		"log_min_duration_statement":          "-1",
		"log_min_duration_sample":             "-1",
		"log_transaction_sample_rate":         "0",
		"log_min_error_statement":             "panic",
	}
}

// Superuser configures a shielded session of the superuser's on the socket in a directory.
func Superuser(socket string, port uint16, database string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig("host=/ sslmode=disable target_session_attrs=any default_query_exec_mode=exec")
	if err != nil {
		return nil, err
	}
	config.Host, config.Port, config.User, config.Database, config.RuntimeParams = socket, port, inside.Superuser, database, Shield()
	return config, nil
}
