package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Files in Instance.Run.
const (
	configFile    = "postgresql.conf"
	hbaFile       = "pg_hba.conf"
	identFile     = "pg_ident.conf"
	authorityFile = "ca.crt"
	certFile      = "tls.crt"
	keyFile       = "tls.key"
	// upstreamKeys are the copies of the key with which the WAL receiver logs in, one for each term.
	upstreamKeys = "upstream-*.key"
)

// Config is what a server runs with.
type Config struct {
	// Upstream is the primary to stream from, if any.
	Upstream *Upstream
	// Quorum is what commits wait for. Without one they wait for ever.
	Quorum *Quorum
	// Open lets clients in. Standbys and the agent always get in.
	Open bool
	// Parameters are the user's.
	Parameters map[string]string
	// DiskSize bounds the WAL that is kept, in bytes.
	DiskSize int64
}

// Upstream is a primary, and who a standby is to it.
type Upstream struct {
	Address string
	Term    record.Term
	Name    string // application_name
	Slot    string
}

// Quorum is any Count of the Standbys.
type Quorum struct {
	Count    int
	Standbys []string
}

// setting is the value of synchronous_standby_names. Only a quorum of none makes it empty, since that releases
// every waiting commit.
func (q *Quorum) setting() string {
	switch {
	case q == nil:
		return "ANY 1 (nobody)"
	case q.Count == 0:
		return ""
	}
	return fmt.Sprintf(`ANY %d ("%s")`, q.Count, strings.Join(q.Standbys, `", "`))
}

// defaults are the settings that the user's parameters may override.
func (c Config) defaults() map[string]string {
	megabytes := func(n int64) string { return strconv.FormatInt(max(n>>20, 64), 10) + "MB" }
	return map[string]string{
		"shared_buffers":             "128MB",
		"timezone":                   "UTC",
		"log_timezone":               "UTC",
		"default_text_search_config": "pg_catalog.english",
		"max_wal_senders":            "20",
		"max_replication_slots":      "20",
		"max_wal_size":               megabytes(min(c.DiskSize/8, 1<<30)),
		"max_slot_wal_keep_size":     megabytes(c.DiskSize / 4), // a dead standby must not fill the primary's disk
		"wal_sender_timeout":         "10s",                     // a dead standby holds its slot and delays a clean stop
		"wal_receiver_timeout":       "10s",
		"recovery_init_sync_method":  "syncfs",
	}
}

// fixed are the settings that safety and speed rest on.
func (i *Instance) fixed(c Config) map[string]string {
	settings := map[string]string{
		"data_directory":              i.Data,
		"hba_file":                    i.path(hbaFile),
		"ident_file":                  i.path(identFile),
		"listen_addresses":            i.Listen,
		"port":                        strconv.Itoa(i.Port),
		"unix_socket_directories":     i.Run,
		"unix_socket_permissions":     "0700",
		"ssl":                         "on",
		"ssl_ca_file":                 i.path(authorityFile),
		"ssl_cert_file":               i.path(certFile),
		"ssl_key_file":                i.path(keyFile),
		"lc_messages":                 "C",
		"hot_standby":                 "on",
		"synchronous_commit":          "on",
		"synchronous_standby_names":   c.Quorum.setting(),
		"restart_after_crash":         "off", // a standby takes over sooner than crash recovery ends
		"wal_retrieve_retry_interval": "500ms",
	}
	if u := c.Upstream; u != nil {
		settings["primary_conninfo"] = i.conninfo(*u, upstreamKey(u.Term))
		settings["primary_slot_name"] = u.Slot
	}
	return settings
}

// conninfo connects by address, since DNS may be stale for 30 s, and verifies the cluster's name.
func (i *Instance) conninfo(u Upstream, key string) string {
	return fmt.Sprintf("host=%s hostaddr=%s port=%d user=%s application_name=%s sslmode=verify-full "+
		"sslrootcert=%s sslcert=%s sslkey=%s gssencmode=disable connect_timeout=2 tcp_user_timeout=5000",
		i.Cluster.ServerName(), u.Address, i.Port, names.MemberIdentity, u.Name, i.path(authorityFile), i.path(certFile), i.path(key))
}

func upstreamKey(term record.Term) string {
	return strings.Replace(upstreamKeys, "*", fmt.Sprint(term), 1)
}

func (c Config) hba() string {
	rules := "local all " + superuser + " trust\n" + // only the pod's own user can reach the socket
		"hostssl replication,postgres " + names.MemberIdentity + " all cert\n"
	if c.Open {
		rules += "hostssl all all all scram-sha-256\n"
	}
	return rules
}

// settings is the text of the configuration file. Floors are the least values that a standby can recover with.
func (i *Instance) settings(c Config, floors map[string]int) []byte {
	settings := c.defaults()
	for name, value := range c.Parameters {
		settings[strings.ToLower(name)] = value
	}
	for name, floor := range floors {
		settings[name] = strconv.Itoa(floor)
	}
	maps.Copy(settings, i.fixed(c))
	quote := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`, "\r", `\r`)
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		text = fmt.Appendf(text, "%s = '%s'\n", name, quote.Replace(settings[name]))
	}
	return text
}

// Prepare writes the files that do not change. PostgreSQL and libpq refuse a key that others can read, as they can
// a mounted Secret's.
func (i *Instance) Prepare() error {
	return errors.Join(i.write(authorityFile, i.Authority), i.write(certFile, i.Own.Cert), i.write(keyFile, i.Own.Key), i.write(identFile, nil))
}

func (i *Instance) configure(c Config, floors map[string]int) error {
	if c.Upstream != nil {
		if err := i.write(upstreamKey(c.Upstream.Term), i.Own.Key); err != nil {
			return err
		}
	}
	return errors.Join(i.write(hbaFile, []byte(c.hba())), i.write(configFile, i.settings(c, floors)))
}

// Check has PostgreSQL parse the parameters, so that one it rejects never meets a restart.
func (i *Instance) Check(ctx context.Context, parameters map[string]string) error {
	const trial = "trial.conf"
	trialInstance := *i
	trialInstance.Data = i.Run // there may be no data yet
	if err := i.write(trial, trialInstance.settings(Config{Parameters: parameters}, nil)); err != nil {
		return err
	}
	_, err := trialInstance.run(ctx, "", "postgres", "-C", "port", "--config-file="+i.path(trial))
	if err == nil {
		return nil
	}
	// Its first complaint names the parameter. The rest is a time stamp and a path, which would differ each time.
	if _, complaint, ok := strings.Cut(err.Error(), "LOG:  "); ok {
		complaint, _, _ = strings.Cut(complaint, "; ")
		complaint, _, _ = strings.Cut(complaint, " in file ")
		return errors.New(complaint)
	}
	return err
}

func (i *Instance) path(file string) string { return filepath.Join(i.Run, file) }

// write replaces a file in one step, since the server may read it at any moment.
func (i *Instance) write(file string, content []byte) error {
	if err := os.WriteFile(i.path(file+".new"), content, 0o600); err != nil {
		return err
	}
	return os.Rename(i.path(file+".new"), i.path(file))
}
