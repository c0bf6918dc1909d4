package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/pgfile"
	"github.com/pgkeel/pgkeel/heal/scratch"
)

// dataParameters are those that the data or its WAL can depend on.
var dataParameters = []string{
	"wal_level", "track_commit_timestamp", "max_prepared_transactions", "max_locks_per_transaction", "max_connections",
	"max_worker_processes", "max_replication_slots", "max_active_replication_origins",
	"shared_preload_libraries", // one may bring WAL records of its own
}

// dataSettings takes each from the user's parameters, or else from the control file.
func (a *Archive) dataSettings(ctx context.Context, job archiver.RestoreJob) (map[string]string, error) {
	control, err := scratch.ReadControl(ctx, a.client.Bin, job.Data)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, name := range dataParameters {
		if value := control.Setting(name); value != "" {
			settings[name] = value
		}
	}
	for name, value := range job.Parameters {
		if slices.Contains(dataParameters, strings.ToLower(name)) {
			settings[strings.ToLower(name)] = value
		}
	}
	return settings, nil
}

func (a *Archive) recoverySettings(ctx context.Context, job archiver.RestoreJob) (map[string]string, error) {
	settings, err := a.dataSettings(ctx, job)
	if err != nil {
		return nil, err
	}
	// The pod's own server may be running beside this one.
	buffers := min(max(a.client.Memory/16, 16<<20), 512<<20)
	if a.client.Memory == 0 {
		buffers = 128 << 20
	}
	maps.Copy(settings, map[string]string{
		"shared_buffers": fmt.Sprint(buffers>>20, "MB"),
		"hot_standby":    "off", // so WAL that raises a limit does not pause replay
		"fsync":          "off", // one sync at the end does it, and an unfinished restore is worthless anyway
		// Replayed segments go soon, and none is kept as a spare. The one with the fork stays for the shipper.
		"max_wal_size": "128MB", "checkpoint_completion_target": "0", "wal_recycle": "off", "wal_keep_size": "16MB",
		// A preloaded scheduler or queue must not act on the outside world from here.
		"default_transaction_read_only": "on",
	})
	return settings, nil
}

const (
	plainHeader = `# Written by pgkeel restore. Only this machine can connect, and subscriptions do not run.
listen_addresses = 'localhost'
unix_socket_directories = '/tmp'
unix_socket_permissions = 0700
max_logical_replication_workers = 0
timezone = 'UTC'
`
	plainHBA = `# Only the server's own user can reach the socket.
local all all trust
host all all 127.0.0.1/32 scram-sha-256
host all all ::1/128 scram-sha-256
`
)

// makePlain gives the data directory a configuration of its own, which under pgkeel lives elsewhere.
func (a *Archive) makePlain(ctx context.Context, job archiver.RestoreJob) error {
	settings, err := a.dataSettings(ctx, job)
	if err != nil {
		return err
	}
	text := plainHeader + string(pgfile.Conf(settings))
	write := func(name, content string) error {
		return os.WriteFile(filepath.Join(job.Data, name), []byte(content), 0o600)
	}
	return errors.Join(write("postgresql.conf", text), write("pg_hba.conf", plainHBA), write("pg_ident.conf", ""))
}
