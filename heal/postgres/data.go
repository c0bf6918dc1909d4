package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Init replaces whatever is in the data directory with a new one, to which other instances can connect.
func (i *Instance) Init(ctx context.Context) error {
	return i.replace(
		func() error {
			_, err := i.run(ctx, "", "initdb", i.placement(InitOptions(superuser)...)...)
			return err
		},
		func() error {
			// A single-user server takes a statement a line.
			bootstrap := "create role " + names.MemberIdentity + " login replication\n" + MemberGrant() + "\n"
			_, err := i.run(ctx, bootstrap, "postgres", "--single", "-F", "-D", i.Data, "-c", "exit_on_error=on", "postgres")
			return err
		},
	)
}

// Reach returns once the upstream has shown itself to be the primary of its term, with a slot for this standby.
// With checkpointed it must also have made a checkpoint in that term, which is where pg_rewind looks for it.
func (i *Instance) Reach(ctx context.Context, u Upstream, checkpointed bool) error {
	credentials, err := i.memberTLS()
	if err != nil {
		return err
	}
	// It logs in as a WAL sender, because commits that wait for this standby may hold every ordinary connection.
	session := &Session{tls: credentials, conninfo: fmt.Sprintf(
		"host=%s port=%d user=%s connect_timeout=2 replication=database standard_conforming_strings=on default_query_exec_mode=simple_protocol", u.Address, i.Port, names.MemberIdentity)}
	defer session.Close()
	source, err := row[struct{ Major string }](ctx, session, `select (current_setting('server_version_num')::int / 10000)::text`)
	if err != nil {
		return err
	}
	if err := i.checkMajor(source.Major); err != nil {
		return err
	}
	return session.await(ctx, `select starts_with(pg_walfile_name(pg_current_wal_lsn()), $1)
		and exists (select from pg_replication_slots where slot_name = $2 and not active)
		and (not $3 or (select timeline_id from pg_control_checkpoint()) = $4)`,
		fmt.Sprintf("%08X", u.Term), u.Slot, checkpointed, int64(u.Term))
}

// Clone replaces whatever is in the data directory with a copy of the upstream, and tells each percentage it reaches.
func (i *Instance) Clone(ctx context.Context, u Upstream, reached func(percent int)) error {
	return i.replace(func() error {
		_, err := i.watch(ctx, "", progress(reached), "pg_basebackup", i.placement("--dbname", i.conninfo(u, keyFile), "--slot", u.Slot,
			"--checkpoint", "fast", "--wal-method", "stream", "--no-manifest", "--no-password", "--progress")...)
		return err
	})
}

// progress reads the lines that pg_basebackup prints each second.
type progress func(percent int)

var percentage = regexp.MustCompile(`kB \((\d+)%\)`)

func (reached progress) Write(output []byte) (int, error) {
	if match := percentage.FindSubmatch(output); match != nil {
		percent, _ := strconv.Atoi(string(match[1])) // it is digits
		reached(percent)
	}
	return len(output), nil
}

// placement adds the options that tell initdb and pg_basebackup where to write. One sync afterwards is quicker than theirs.
func (i *Instance) placement(args ...string) []string {
	if i.WALDir != "" {
		args = append(args, "--waldir", i.WALDir)
	}
	return append(args, "--pgdata", i.Data, "--no-sync")
}

// Rewind undoes what the data directory holds beyond the point where the upstream's timeline left it.
func (i *Instance) Rewind(ctx context.Context, u Upstream, c Config) error {
	// pg_rewind needs a clean stop at the very end of the log, and that log back to the last common checkpoint,
	// which the recovery that it would run by itself may recycle.
	c.Upstream = nil
	if err := errors.Join(i.groom(Primary), i.configure(c, nil)); err != nil {
		return err
	}
	if _, err := i.run(ctx, "", "postgres", "--single", "-F", "--config-file="+i.path(configFile), "-c", "wal_keep_size=1TB", "template1"); err != nil {
		return err
	}
	output, err := i.run(ctx, "", "pg_rewind", "--target-pgdata", i.Data, "--no-ensure-shutdown", "--no-sync",
		"--source-server", i.conninfo(u, keyFile))
	if err != nil {
		return err
	}
	if strings.Contains(output, "no rewind required") {
		return errors.New("pg_rewind does not see that the log has diverged")
	}
	return i.sync()
}

// replace empties the data directory, fills it, and makes that durable.
func (i *Instance) replace(steps ...func() error) error {
	if err := errors.Join(os.RemoveAll(i.Data), os.RemoveAll(i.WALDir)); err != nil {
		return err
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return i.sync()
}

func (i *Instance) sync() error {
	return errors.Join(volume.Sync(i.Data), volume.Sync(string(i.WAL())))
}
