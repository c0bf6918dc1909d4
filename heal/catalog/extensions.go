package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgkeel/pgkeel/policy/inside"
)

// extension is a row of pg_extension.
type extension struct{ Name, Version, Schema string }

// keepExtensions says whether all of a database's extensions are as declared. One may need another to be there first,
// or gone, so it goes round again for as long as that helps.
func (p *pass) keepExtensions(ctx context.Context, conn *pgx.Conn, database string, entries map[string]inside.Extension) (whole bool, err error) {
	for before := len(entries); ; {
		failures := map[string]error{}
		for _, name := range sorted(entries) {
			if err := keepExtension(ctx, conn, name, entries[name]); err != nil {
				failures[name] = err
			}
		}
		if conn.IsClosed() {
			return false, errors.New("its session was ended")
		}
		if len(failures) > 0 && len(failures) < before {
			before = len(failures)
			continue
		}
		for name, err := range failures {
			p.note("database", database, fmt.Errorf("extension %q: %w", name, err))
		}
		return len(failures) == 0, nil
	}
}

func keepExtension(ctx context.Context, conn *pgx.Conn, name string, entry inside.Extension) error {
	if err := checkName(name); err != nil {
		return err
	}
	found, err := list[extension](ctx, conn, `select extname::text, extversion, nspname::text
		from pg_extension join pg_namespace n on n.oid = extnamespace where extname = $1`, name)
	switch {
	case err != nil, entry.Drop && len(found) == 0:
		return err
	case entry.Drop:
		return run(ctx, conn, "drop extension "+ident(name))
	case len(found) == 0:
		return install(ctx, conn, name, entry)
	}
	var statements []string
	if entry.Version != "" && entry.Version != found[0].Version {
		statements = append(statements, "alter extension "+ident(name)+" update to "+literal(entry.Version))
	}
	if entry.Schema != "" && entry.Schema != found[0].Schema {
		if err := makeSchema(ctx, conn, entry.Schema); err != nil {
			return err
		}
		statements = append(statements, "alter extension "+ident(name)+" set schema "+ident(entry.Schema))
	}
	if len(statements) == 0 {
		return nil
	}
	return run(ctx, conn, statements...)
}

func install(ctx context.Context, conn *pgx.Conn, name string, entry inside.Extension) error {
	statement := "create extension " + ident(name) + " cascade"
	if entry.Version != "" {
		statement += " version " + literal(entry.Version)
	}
	if entry.Schema != "" {
		if err := makeSchema(ctx, conn, entry.Schema); err != nil {
			return err
		}
		statement += " schema " + ident(entry.Schema)
	}
	// The search path only chooses the default schema here: an extension's script runs under one of its own.
	err := run(ctx, conn, "set local search_path = public", statement)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Routine == "parse_extension_control_file" {
		return fmt.Errorf("the image lacks it, or one that it needs: %w", err)
	}
	return err
}

// makeSchema creates a schema that is not there. Like public, everyone may use what is in it.
func makeSchema(ctx context.Context, conn *pgx.Conn, name string) error {
	if err := checkName(name); err != nil {
		return fmt.Errorf("schema: %w", err)
	}
	var exists bool
	if err := conn.QueryRow(ctx, `select exists (select from pg_namespace where nspname = $1)`, name).Scan(&exists); err != nil || exists {
		return err
	}
	return run(ctx, conn, "create schema "+ident(name), "grant usage on schema "+ident(name)+" to public")
}
