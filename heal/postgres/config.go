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

	"github.com/pgkeel/pgkeel/heal/pgfile"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// Files in Instance.Run.
const (
	configFile    = "postgresql.conf"
	hbaFile       = "pg_hba.conf"
	identFile     = "pg_ident.conf"
	authorityFile = "ca.crt"
	certFile      = "tls.crt"
	keyFile       = "tls.key"
	// upstreamKeys are the links to the key with which the WAL receiver logs in, one for each term.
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
	// Hasty saves a standby from filling a new WAL segment with zeros while a failover waits for it.
	Hasty bool
	// Parameters and HBA are the user's.
	Parameters map[string]string
	HBA        []string
	// Stamp comes back in Standing once the server has read this configuration.
	Stamp string
	// Room is the size of the disk that the WAL is on, in bytes.
	Room int64
	// Awaited are the slots of the standbys that must have a change before a logical failover slot gives it out.
	Awaited []string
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

func megabytes(n, least int64) string { return strconv.FormatInt(max(n>>20, least), 10) + "MB" }

// tunable are the user's parameters, over defaults of pgkeel's.
func (c Config) tunable() map[string]string {
	settings := map[string]string{
		"timezone":                   "UTC",
		"log_timezone":               "UTC",
		"default_text_search_config": "pg_catalog.english",
		"max_connections":            "100",
		"max_worker_processes":       "8",
		"max_prepared_transactions":  "0",
		"max_locks_per_transaction":  "64",
		"max_wal_senders":            "20",
		"max_replication_slots":      "20",
		"min_wal_size":               megabytes(min(c.Room/16, 80<<20), 16),
		"max_wal_size":               megabytes(min(c.Room/8, 1<<30), 32),
		"max_slot_wal_keep_size":     megabytes(c.Room/4, 64), // a dead standby must not fill the primary's disk
		"wal_buffers":                "16MB",                  // left to itself it is at most one segment
		"wal_sender_timeout":         "10s",                   // a dead standby holds its slot and delays a clean stop
		"wal_receiver_timeout":       "10s",
	}
	for name, value := range c.Parameters {
		settings[strings.ToLower(name)] = value
	}
	return settings
}

// memory are the defaults that follow the memory limit.
func (i *Instance) memory() map[string]string {
	if i.Memory == 0 {
		return map[string]string{"shared_buffers": "128MB"}
	}
	return map[string]string{
		"shared_buffers":       megabytes(i.Memory/4, 16),
		"effective_cache_size": megabytes(i.Memory/4*3, 16),
		"maintenance_work_mem": megabytes(min(i.Memory/16, 1<<30), 4),
		"work_mem":             megabytes(min(i.Memory/512, 64<<20), 1),
	}
}

// fixed are the settings that safety and speed rest on.
func (i *Instance) fixed(c Config) map[string]string {
	settings := map[string]string{
		"pgkeel.stamp":                c.Stamp,
		"data_directory":              i.Data,
		"hba_file":                    i.path(hbaFile),
		"ident_file":                  i.path(identFile),
		"listen_addresses":            i.Listen,
		"port":                        strconv.Itoa(i.Port),
		"unix_socket_directories":     i.Run,
		"unix_socket_permissions":     "0700",
		"ssl":                         "on",
		"ssl_ca_file":                 i.path(authorityFile),
		"ssl_cert_file":               i.path(shownCertFile),
		"ssl_key_file":                i.path(shownKeyFile),
		"lc_messages":                 "C",
		"wal_log_hints":               "on", // pg_rewind needs this or checksums, which imported data may lack
		"hot_standby":                 "on",
		"synchronous_commit":          "on",
		"synchronous_standby_names":   c.Quorum.setting(),
		"restart_after_crash":         "off", // a standby takes over sooner than crash recovery ends
		"wal_retrieve_retry_interval": "500ms",
		"recovery_init_sync_method":   "syncfs",
	}
	if c.Hasty {
		settings["wal_init_zero"] = "off"
	}
	if i.major >= 17 && strings.EqualFold(c.tunable()["wal_level"], "logical") {
		settings["synchronized_standby_slots"] = strings.Join(c.Awaited, ",")
		settings["sync_replication_slots"] = strconv.FormatBool(c.Upstream != nil)
		settings["hot_standby_feedback"] = "on"
	}
	if u := c.Upstream; u != nil {
		// A sender whose standby has frozen blocks on the socket even as it exits, and the primary's checkpoints with it.
		settings["primary_conninfo"] = i.conninfo(*u, upstreamKey(u.Term)) + " options=--tcp_user_timeout=15s"
		settings["primary_slot_name"] = u.Slot
	}
	return settings
}

// conninfo connects by address, since DNS may be stale for 30 s, and verifies the cluster's name.
func (i *Instance) conninfo(u Upstream, key string) string {
	return fmt.Sprintf("host=%s hostaddr=%s port=%d dbname=postgres user=%s application_name=%s sslmode=verify-full "+
		"sslrootcert=%s sslcert=%s sslkey=%s gssencmode=disable connect_timeout=2 tcp_user_timeout=5000 "+
		"keepalives_idle=5 keepalives_interval=1", // a clone only reads, and would wait for a dead source for hours
		pki.Host(i.Cluster), u.Address, i.Port, names.MemberIdentity, u.Name, i.path(serverAuthoritiesFile), i.path(certFile), i.path(key))
}

func upstreamKey(term record.Term) string {
	return strings.Replace(upstreamKeys, "*", fmt.Sprint(term), 1)
}

func (c Config) hba() string {
	rules := "local all,replication " + superuser + " trust\n" + // only the pod's own user can reach the socket
		"hostssl replication,postgres " + names.MemberIdentity + " all cert\n"
	if c.Open {
		rules += "hostssl all " + names.PoolerRole + " all scram-sha-256\n"
		rules += strings.Join(slices.Concat(c.HBA, []string{"hostssl all all all scram-sha-256\n"}), "\n")
	}
	return rules
}

// settings is the text of the configuration file, for a server whose primary has that control file.
func (i *Instance) settings(c Config, control pgfile.Control) []byte {
	settings := i.memory()
	maps.Copy(settings, c.tunable())
	for name, floor := range c.floors(control) {
		settings[name] = strconv.Itoa(floor)
	}
	maps.Copy(settings, i.fixed(c))
	return pgfile.Conf(settings)
}

// Prepare inspects the programs, and writes the files that do not change.
func (i *Instance) Prepare(ctx context.Context) error {
	if err := i.inspect(ctx); err != nil {
		return err
	}
	return i.write(identFile, nil)
}

func (i *Instance) configure(c Config, control pgfile.Control) error {
	if c.Upstream != nil {
		if err := i.lendKey(c.Upstream.Term); err != nil {
			return err
		}
	}
	return errors.Join(i.write(hbaFile, []byte(c.hba())), i.write(configFile, i.settings(c, control)))
}

func (i *Instance) path(file string) string { return filepath.Join(i.Run, file) }

// write replaces a file in one step, since the server may read it at any moment.
func (i *Instance) write(file string, content []byte) error {
	if err := os.WriteFile(i.path(file+".new"), content, 0o600); err != nil {
		return err
	}
	return os.Rename(i.path(file+".new"), i.path(file))
}
