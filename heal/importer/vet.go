package importer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// databaseVersions is the first major version that records with which version of its collation a database was made.
const databaseVersions = 15

// usedCollations are those by which a user's index or partitioning sorts.
const usedCollations = `(select unnest(indcollation::oid[]) from pg_index where indexrelid >= 16384
	union select unnest(partcollation::oid[]) from pg_partitioned_table)`

// namedCollations lists collations other than a database's default, each with its recorded and its present version.
const namedCollations = `select collname::text, collversion, pg_collation_actual_version(oid) from pg_collation
	where collprovider <> 'd' and oid in ` + usedCollations

// defaultCollation does the same for the default. Where a database records no version, initdb has for the locale.
func defaultCollation(major int) string {
	const used = `datname = current_database() and 'default'::regcollation::oid in ` + usedCollations
	if major >= databaseVersions {
		return `select 'default', datcollversion, pg_database_collation_actual_version(oid) from pg_database where ` + used
	}
	return `select 'default', collversion, pg_collation_actual_version(c.oid) from pg_database, pg_collation c
		where collprovider = 'c' and lower(replace(collcollate, '-', '')) = lower(replace(datcollate, '-', '')) and ` + used
}

// vet says why the clone must not become a primary under this image, if there is a reason. All of them can be
// mended on the source while the clone follows.
func (f *follower) vet(ctx context.Context) error {
	if found, err := column(ctx, f.conn, tablespaces); err != nil {
		return err
	} else if len(found) > 0 {
		return errors.New(whyTablespaces)
	}
	return f.inEach(ctx, f.server, func(_ string, conn *pgx.Conn) error {
		var name, recorded, present string
		err := conn.QueryRow(ctx, `select name, coalesce(recorded, 'none'), coalesce(present, 'none')
			from (`+namedCollations+` union all `+defaultCollation(major(conn.PgConn()))+`) c (name, recorded, present)
			where recorded is distinct from present order by 1 limit 1`).Scan(&name, &recorded, &present)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("its indexes were built with version %s of the collation %q and this image has %s, which may sort "+
			"otherwise; use an image with the source's C library and ICU, or method logical", recorded, name, present)
	})
}
