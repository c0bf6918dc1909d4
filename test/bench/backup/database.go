//go:build linux

package backup

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// The rows compress about as an application's do. pgbench's are nearly all blanks.
const (
	schema = `create table public.orders (id bigserial primary key, customer int, placed timestamptz, total int, token text, note text)`
	orders = `insert into public.orders (customer, placed, total, token, note)
		select random() * 1e6, clock_timestamp(), random() * 1e5, md5(random()::text),
			format('Deliver %s parcels to %s Harbour Street, %s', n % 7, (random() * 500)::int, (array['ring twice', 'leave at the door', 'call first'])[n % 3 + 1])
		from generate_series(1, 20000) n`
	summary = `select count(*) || ' ' || sum(total) from public.orders`
)

// database is a running server.
type database struct {
	*scratch.Server
	data    string
	session *pgx.Conn
}

func (b *bench) start(ctx context.Context, data string, mode scratch.Mode, settings map[string]string) (*database, error) {
	settings["shared_buffers"] = "128MB"
	server, err := scratch.Start(ctx, scratch.Options{Bin: b.bin, Data: data, Mode: mode, Settings: settings})
	if err != nil {
		return nil, err
	}
	session, err := server.Connect(ctx, "postgres")
	if err != nil {
		server.Kill()
		return nil, err
	}
	return &database{server, data, session}, nil
}

func (b *bench) create(ctx context.Context, data string, settings map[string]string) (*database, error) {
	err := tools.Run(ctx, filepath.Join(b.bin, "initdb"), "--pgdata", data, "--username", "postgres", "--no-sync", "--no-locale",
		"--data-checksums", "--wal-segsize", strconv.Itoa(wal.SegmentSize>>20))
	if err != nil {
		return nil, err
	}
	settings["fsync"] = "off"
	db, err := b.start(ctx, data, scratch.Primary, settings)
	if err != nil {
		return nil, err
	}
	_, err = db.session.Exec(ctx, schema)
	return db, err
}

// grow adds rows until a query gives that many MiB.
func (db *database) grow(ctx context.Context, query string, size int64) error {
	for {
		var reached int64
		if err := db.session.QueryRow(ctx, query).Scan(&reached); err != nil || reached >= size<<20 {
			return err
		}
		if _, err := db.session.Exec(ctx, orders); err != nil {
			return err
		}
	}
}

// fill makes a stopped database with a table of that size, and gives a summary of its rows and its whole size.
func (b *bench) fill(ctx context.Context, data string, size int64) (rows string, total int64, err error) {
	db, err := b.create(ctx, data, map[string]string{"max_wal_size": "64MB"})
	if err != nil {
		return "", 0, err
	}
	err = errors.Join(
		db.grow(ctx, `select pg_total_relation_size('public.orders')`, size),
		db.session.QueryRow(ctx, summary).Scan(&rows),
		db.session.QueryRow(ctx, `select sum(pg_database_size(oid))::bigint from pg_database`).Scan(&total),
	)
	return rows, total, errors.Join(err, db.Stop())
}

// pileUp makes a stopped database whose WAL waits to be archived.
func (b *bench) pileUp(ctx context.Context, data string) error {
	db, err := b.create(ctx, data, map[string]string{"archive_mode": "on"})
	if err != nil {
		return err
	}
	return errors.Join(db.grow(ctx, `select (pg_current_wal_lsn() - '0/0')::bigint`, b.Backlog), db.Stop())
}

func (b *bench) check(ctx context.Context, data, want string) error {
	db, err := b.start(ctx, data, scratch.Primary, map[string]string{})
	if err != nil {
		return err
	}
	defer db.Kill()
	var rows string
	if err := db.session.QueryRow(ctx, summary).Scan(&rows); err != nil || rows == want {
		return err
	}
	return fmt.Errorf("the restored rows sum up to %q, and not to %q", rows, want)
}

func (db *database) flushed(ctx context.Context) (at record.LSN, err error) {
	err = db.session.QueryRow(ctx, `select (pg_current_wal_flush_lsn() - '0/0')::bigint`).Scan(&at)
	return at, err
}

// await returns once a query says yes.
func (db *database) await(ctx context.Context, query string) error {
	for {
		var yes bool
		if err := db.session.QueryRow(ctx, query).Scan(&yes); yes || err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
