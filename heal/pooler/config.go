package pooler

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgkeel/pgkeel/policy/bouncer"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// Files in Options.Run.
const (
	configFile = "pgbouncer.ini"
	usersFile  = "users.txt"
	relayDir   = "primary"
)

const (
	// lifetime is the parameter by which a pause works.
	lifetime = "server_lifetime"
	// maxLookups bounds the connections that look passwords up, which clients can cause before they have logged in.
	maxLookups = 4
)

// defaults are pgkeel's values for what the user may set.
var defaults = map[string]string{
	lifetime:                    "3600",
	"server_connect_timeout":    "60", // it includes the wait for a primary
	"max_client_conn":           "1000",
	"max_prepared_statements":   "200",
	"ignore_startup_parameters": "extra_float_digits", // JDBC sends it
	"log_connections":           "0",
	"log_disconnections":        "0",
}

// config is all that PgBouncer runs with.
type config struct {
	bouncer.Settings
	shown       pki.Pair
	authorities []byte
	password    string
}

// tunable are the user's parameters over the defaults.
func (c config) tunable() map[string]string {
	all := maps.Clone(defaults)
	maps.Copy(all, c.Parameters)
	return all
}

// fixed are the settings that the user has no say in.
func (o Options) fixed(c config) map[string]string {
	return map[string]string{
		"listen_addr":          o.Listen,
		"listen_port":          strconv.Itoa(o.Ports.Clients),
		"listen_backlog":       "1024",
		"unix_socket_dir":      o.Run,
		"unix_socket_mode":     "0700",
		"pool_mode":            c.Mode,
		"auth_type":            "scram-sha-256",
		"auth_file":            o.path(usersFile),
		"auth_user":            names.PoolerRole,
		"auth_query":           "select * from " + names.PoolerFunction + "($1)",
		"client_tls_sslmode":   "require",
		"client_tls_ca_file":   o.path(names.KeyCACert), // PgBouncer fails without one, and the image may have none
		"client_tls_cert_file": o.path(names.KeyCert),
		"client_tls_key_file":  o.path(names.KeyKey),
		"server_tls_sslmode":   "disable", // the relay speaks TLS, and so a reload need not close any connection
		"server_login_retry":   "0.1",
	}
}

// write writes PgBouncer's files, with those of the tunable parameters that are given.
func (o Options) write(c config, parameters map[string]string) error {
	text := fmt.Appendf(nil, "[databases]\n* = host=%s port=%d\n\n", o.path(relayDir), names.PostgresPort)
	text = fmt.Appendf(text, "[users]\n%s = pool_mode=transaction max_user_connections=%d\n\n[pgbouncer]\n", names.PoolerRole, maxLookups)
	settings := o.fixed(c)
	maps.Copy(settings, parameters)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text = fmt.Appendf(text, "%s = %s\n", name, settings[name])
	}
	users := fmt.Appendf(nil, "\"%s\" \"%s\"\n", names.PoolerRole, strings.ReplaceAll(c.password, `"`, `""`))
	return errors.Join(
		o.replace(configFile, text), o.replace(usersFile, users),
		o.replace(names.KeyCACert, c.authorities), o.replace(names.KeyCert, c.shown.Cert), o.replace(names.KeyKey, c.shown.Key),
	)
}

// configure gives a running PgBouncer the configuration. It tries each parameter first, because PgBouncer refuses
// a whole file over one that its version does not have.
func (o Options) configure(p *pgbouncer, c config) error {
	parameters := c.tunable()
	for name, value := range parameters {
		err := p.set(name, value)
		if _, refused := errors.AsType[*pgconn.PgError](err); refused {
			if _, theirs := c.Parameters[name]; theirs {
				slog.Warn("this version of PgBouncer does not take a parameter, and runs without it", "parameter", name, "value", value)
			}
			delete(parameters, name)
		} else if err != nil {
			return err
		}
	}
	if err := o.write(c, parameters); err != nil {
		return err
	}
	_, err := p.command("RELOAD")
	return err
}

func (o Options) path(file string) string { return filepath.Join(o.Run, file) }

// replace writes a file in one step, since PgBouncer may read it at any moment.
func (o Options) replace(file string, content []byte) error {
	if err := os.WriteFile(o.path(file+".new"), content, 0o600); err != nil {
		return err
	}
	return os.Rename(o.path(file+".new"), o.path(file))
}
