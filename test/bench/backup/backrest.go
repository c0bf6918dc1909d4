//go:build linux

package backup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/test/lab/tools"
	"github.com/pgkeel/pgkeel/test/s3"
)

const backRestConfig = `[shop]
pg1-path=%[1]s
pg1-socket-path=%[2]s
pg1-user=postgres

[global]
process-max=2
compress-type=zst
start-fast=y
archive-async=y
spool-path=%[3]s
lock-path=%[3]s
log-level-file=off
repo1-retention-full=9
repo1-type=s3
repo1-path=/%[4]s
repo1-s3-uri-style=path
repo1-s3-region=us-east-1
repo1-s3-bucket=` + s3.Bucket + `
repo1-s3-key=` + s3.ID + `
repo1-s3-key-secret=` + s3.Secret + `
repo1-s3-endpoint=%[5]s
repo1-storage-port=%[6]s
repo1-storage-ca-file=%[3]s/ca.crt
%[7]s`

// backRest is Debian's pgBackRest with zstd, two processes and asynchronous archiving.
type backRest struct {
	*bench
	prefix, tuning string
}

func (r *backRest) home() string { return filepath.Join(r.dir, r.prefix) }

func (r *backRest) configure(data, socket string) error {
	host, port, err := net.SplitHostPort(r.store.TLSAddress)
	config := fmt.Appendf(nil, backRestConfig, data, socket, r.home(), r.prefix, host, port, r.tuning)
	return errors.Join(err, os.MkdirAll(r.home(), 0o700),
		os.WriteFile(filepath.Join(r.home(), "ca.crt"), r.store.CA, 0o600), os.WriteFile(filepath.Join(r.home(), "conf"), config, 0o600))
}

func (r *backRest) command(action string) string {
	return fmt.Sprintf("%s --config=%s/conf --stanza=shop %s", r.pgBackRest, r.home(), action)
}

func (r *backRest) run(ctx context.Context, action string) error {
	return tools.Run(ctx, "sh", "-c", r.command(action))
}

func (r *backRest) attach(ctx context.Context, data string) (*database, error) {
	db, err := r.start(ctx, data, scratch.Primary, map[string]string{"archive_mode": "on"})
	if err != nil {
		return nil, err
	}
	return db, errors.Join(r.configure(data, db.Socket()), r.run(ctx, "stanza-create"))
}

func (r *backRest) archive(ctx context.Context, db *database) error {
	for _, sql := range []string{`alter system set archive_command = '` + r.command("archive-push %p") + `'`, `select pg_reload_conf()`} {
		if _, err := db.session.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return db.await(ctx, `select count(*) = 0 from pg_ls_dir('pg_wal/archive_status') name where name like '%.ready'`)
}

func (r *backRest) backup(ctx context.Context, _ *database) error {
	return r.run(ctx, "backup --type=full")
}

func (r *backRest) restore(ctx context.Context, data string) error {
	if err := r.configure(data, r.home()); err != nil {
		return err
	}
	if err := r.run(ctx, "restore"); err != nil {
		return err
	}
	// Without hot_standby, the server lets the session in once it is promoted.
	db, err := r.start(ctx, data, scratch.Recovery, map[string]string{"hot_standby": "off", "restore_command": r.command(`archive-get %f "%p"`)})
	if err != nil {
		return err
	}
	return db.Stop()
}
