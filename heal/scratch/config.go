package scratch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/heal/pgfile"
)

const (
	configFile = "postgresql.conf"
	hbaFile    = "pg_hba.conf"
	identFile  = "pg_ident.conf"
	autoFile   = "postgresql.auto.conf"
	pidFile    = "postmaster.pid"
)

// ReadControl reads a data directory's control file.
func ReadControl(ctx context.Context, bin, data string) (pgfile.Control, error) {
	output, err := Command(ctx, bin, "pg_controldata", "--pgdata", data).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("pg_controldata: %w: %s", err, strings.TrimSpace(string(output)))
	}
	control, sound := pgfile.ParseControl(string(output))
	if !sound {
		return nil, errors.New("the control file is damaged, or of another major version than the programs")
	}
	return control, nil
}

func (s *Server) settings(control pgfile.Control) map[string]string {
	settings := map[string]string{
		"shared_buffers":            "32MB",
		"huge_pages":                "off",
		"autovacuum":                "off",
		"jit":                       "off",
		"timezone":                  "UTC",
		"recovery_init_sync_method": syncMethod,
		// Subscriptions in the data belong to the server that it came from, and must not be consumed here.
		"max_logical_replication_workers": "0",
		"max_replication_slots":           "100",
	}
	maps.Copy(settings, s.options.Settings)
	// If the WAL raises a limit, recovery pauses until the next start, which picks it up.
	for _, name := range pgfile.Limits {
		floor, _ := strconv.Atoi(control.Setting(name)) // pg_controldata prints a number
		if given, err := strconv.Atoi(settings[name]); err != nil || given < floor {
			settings[name] = strconv.Itoa(floor)
		}
	}
	maps.Copy(settings, map[string]string{
		"data_directory":          s.options.Data,
		"hba_file":                filepath.Join(s.dir, hbaFile),
		"ident_file":              filepath.Join(s.dir, identFile),
		"listen_addresses":        "",
		"port":                    strconv.Itoa(Port),
		"unix_socket_directories": `"` + strings.ReplaceAll(s.dir, `"`, `""`) + `"`,
		"lc_messages":             "C",
		"log_line_prefix":         "",
		"restart_after_crash":     "off",
	})
	return settings
}

// configure writes the server's own files, and clears the data directory of whatever would outrank them.
func (s *Server) configure(ctx context.Context) error {
	control, err := ReadControl(ctx, s.options.Bin, s.options.Data)
	if err != nil {
		return err
	}
	in := func(file string) string { return filepath.Join(s.options.Data, file) }
	err = errors.Join(
		os.WriteFile(filepath.Join(s.dir, configFile), pgfile.Conf(s.settings(control)), 0o600),
		// Only this user can enter the socket's directory.
		os.WriteFile(filepath.Join(s.dir, hbaFile), []byte("local all all trust\nlocal replication all trust\n"), 0o600),
		os.WriteFile(filepath.Join(s.dir, identFile), nil, 0o600),
		os.Chmod(s.options.Data, 0o700),
		os.RemoveAll(in(autoFile)), os.WriteFile(in(autoFile), nil, 0o600),
		// Process IDs repeat from one container to the next, so this could seem to name a running server.
		os.RemoveAll(in(pidFile)),
	)
	for _, mode := range []Mode{Recovery, Standby} {
		if mode == s.options.Mode {
			err = errors.Join(err, os.WriteFile(in(string(mode)), nil, 0o600))
		} else {
			err = errors.Join(err, os.RemoveAll(in(string(mode))))
		}
	}
	return err
}
