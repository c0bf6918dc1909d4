package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/scratch"
)

// workshop is the database from which the others are made, since even postgres and template1 give way to the source's.
const workshop = "pgkeel_import"

// survey is what the source holds.
type survey struct {
	// founder is the superuser that its initdb made, in whose name roles were granted.
	founder           string
	databases, closed []string
	// snapshot changes when a transaction that wrote ends.
	snapshot string
}

func (j *job) survey(ctx context.Context) (s survey, err error) {
	conn, err := j.source.session(ctx)
	if err != nil {
		return s, err
	}
	defer hangUp(conn)
	image, err := j.imageMajor(ctx)
	switch source := major(conn.PgConn()); {
	case err != nil:
		return s, err
	case source > image:
		return s, fmt.Errorf("the source is PostgreSQL %d and the image has the older %d", source, image)
	case conn.PgConn().ParameterStatus("is_superuser") != "on":
		return s, fmt.Errorf("the role %q is no superuser on the source, and so cannot read its roles' passwords", j.source.user)
	}
	err = conn.QueryRow(ctx, `select pg_get_userbyid(10)::text, txid_current_snapshot()::text,
		array(select datname::text from pg_database where `+connectable+` order by 1),
		array(select datname::text from pg_database where not datallowconn and datname <> 'template0' order by 1)`,
	).Scan(&s.founder, &s.snapshot, &s.databases, &s.closed)
	return s, err
}

// copy makes a new data directory, and restores a dump of each of the source's databases into it.
func (j *job) copy(ctx context.Context) error {
	before, err := j.survey(ctx)
	if err != nil {
		return err
	}
	j.say("copying the roles of %s", j.source.address)
	j.state.Superuser, j.state.Database = before.founder, "template1"
	if err := j.fill(j.command(ctx, "initdb", postgres.InitOptions(before.founder)...)); err != nil {
		return err
	}
	// A crash starts the copy afresh. The log would quote rows and verifiers with each error.
	server, err := j.start(ctx, scratch.Primary, j.Log, map[string]string{
		"fsync": "off", "full_page_writes": "off", "log_min_error_statement": "panic", "log_error_verbosity": "terse", "log_checkpoints": "off",
	})
	if err != nil {
		return err
	}
	defer server.Kill()
	if err := j.restore(ctx, server, before); err != nil {
		return err
	}
	switch after, err := j.survey(ctx); {
	case err != nil:
		j.note("whether the source was written to during the copy is not known: %v", err)
	case after.snapshot != before.snapshot:
		j.note("the source was written to during the copy: what it committed after a database's dump began is not here")
	}
	if len(before.closed) > 0 {
		j.note("the databases %s allow no connections, and were left out", some(before.closed))
	}
	j.say("gathering statistics")
	err = j.inEach(ctx, server, func(_ string, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "analyze")
		return err
	})
	if err != nil {
		return err
	}
	return server.Stop()
}

func (j *job) restore(ctx context.Context, server *scratch.Server, s survey) error {
	// It has no encoding, because the names of databases and roles have none and must keep their bytes.
	if err := j.once(ctx, server, "postgres", "create database "+workshop+" template template0 encoding 'SQL_ASCII' locale 'C'"); err != nil {
		return err
	}
	conn, err := j.connect(ctx, server, workshop)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	target := keyword("host", server.Socket()) + keyword("port", strconv.Itoa(scratch.Port)) + keyword("user", s.founder) + keyword("dbname", workshop)
	if err := j.copyRoles(ctx, target); err != nil {
		return err
	}
	for i, database := range s.databases {
		j.say("copying database %q of %s (%d of %d)", database, j.source.address, i+1, len(s.databases))
		if database == "postgres" || database == "template1" {
			for _, statement := range []string{"alter database %s is_template false", "drop database %s with (force)"} {
				if _, err := conn.Exec(ctx, fmt.Sprintf(statement, database)); err != nil {
					return err
				}
			}
		}
		if err := j.copyDatabase(ctx, database, target); err != nil {
			return fmt.Errorf("copy database %q: %w", database, err)
		}
	}
	return j.once(ctx, server, j.state.Database, "drop database "+workshop+" with (force)")
}

// once runs a statement in a session of its own.
func (j *job) once(ctx context.Context, server *scratch.Server, database, statement string) error {
	conn, err := j.connect(ctx, server, database)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	_, err = conn.Exec(ctx, statement)
	return err
}

// refusal is an error as psql prints it with its code.
var refusal = regexp.MustCompile(`(?m)ERROR:  ([0-9A-Z]{5}): (.*)$`)

func (j *job) copyRoles(ctx context.Context, target string) error {
	var script, complaints bytes.Buffer
	dump := j.command(ctx, "pg_dumpall", "--roles-only", "--no-password", "--dbname", j.source.libpq())
	dump.Stdout = &script
	if err := run(dump); err != nil {
		return err
	}
	load := j.command(ctx, "psql", "--no-psqlrc", "--quiet", "--set", "VERBOSITY=verbose", "--dbname", target)
	load.Stdin, load.Stderr = &script, &complaints
	if err := run(load); err != nil {
		return err
	}
	// The script cannot stop at its first error, since it creates the founder too.
	for _, match := range refusal.FindAllStringSubmatch(complaints.String(), -1) {
		if match[1] != duplicateObject {
			return fmt.Errorf("copy the roles: %s", match[2])
		}
	}
	return nil
}

// copyDatabase pipes a dump into a restore, so that it needs no room of its own.
func (j *job) copyDatabase(ctx context.Context, database, target string) error {
	dump := j.command(ctx, "pg_dump", "--format", "custom", "--compress", "0", "--create", "--no-password",
		"--dbname", j.source.libpq()+keyword("dbname", database))
	load := j.command(ctx, "pg_restore", "--create", "--exit-on-error", "--no-tablespaces", "--dbname", target)
	out, in, err := os.Pipe()
	if err != nil {
		return err
	}
	dump.Stdout, load.Stdin = in, out
	// Whichever fails first takes the other along, and only closes its end once it has told its reason.
	failures := make(chan error, 2)
	go func() {
		failures <- run(dump)
		_ = in.Close() // it was only lent
	}()
	failures <- run(load)
	closed := out.Close()
	return errors.Join(cmp.Or(<-failures, <-failures), closed)
}
