package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// unopened holds of a row of pg_database from CREATE DATABASE until the commit of its initSQL. CREATE DATABASE
// shares a transaction with nothing, so it must leave the mark itself: an owner that owns no other database, and a
// limit that keeps applications out.
const unopened = `(datconnlimit = 0 and pg_get_userbyid(datdba) = '` + names.MemberIdentity + `')`

// localeProviders is the first version in which a database can sort by ICU.
const localeProviders = 15

var builtIn = []string{home, "template0", "template1"}

// database is a row of pg_database.
type database struct {
	Name, Owner, Collate, CType string
	Encoding                    int32
	ICU, Unopened               bool
}

func (p *pass) keepDatabases(ctx context.Context) error {
	icu := "false"
	if p.major >= localeProviders {
		icu = "datlocprovider = 'i'"
	}
	rows, err := list[database](ctx, p.conn, `select datname::text, pg_get_userbyid(datdba)::text, datcollate::text, datctype::text,
		encoding, `+icu+`, `+unopened+` from pg_database where datname = any($1::text[])`, lookable(p.complete.Databases))
	if err != nil {
		return err
	}
	present := map[string]database{}
	for _, row := range rows {
		present[row.Name] = row
	}
	// Those that are in use come first, since an initSQL may take long.
	for _, open := range []bool{true, false} {
		for _, name := range sorted(p.complete.Databases) {
			if found, exists := present[name]; open == (exists && !found.Unopened) {
				p.note("database", name, p.keepDatabase(ctx, name, found))
			}
		}
	}
	return nil
}

func (p *pass) keepDatabase(ctx context.Context, name string, present database) error {
	entry, exists := p.complete.Databases[name], present != database{}
	if err := checkDatabase(name, p.declared.Databases[name]); err != nil {
		return err
	}
	switch {
	case entry.Drop && exists:
		return run(ctx, p.conn, "drop database "+ident(name)+" with (force)")
	case entry.Drop:
		return nil
	case exists:
		p.note("database", name, p.checkLocale(ctx, entry, present))
	default:
		if err := p.create(ctx, name, entry); err != nil {
			return err
		}
		present.Unopened = true
	}
	// An owner that is only implied takes no database from the one that it has.
	if owner := p.declared.Databases[name].Owner; !present.Unopened && owner != "" && owner != present.Owner {
		p.note("database", name, run(ctx, p.conn, "alter database "+ident(name)+" owner to "+ident(owner)))
	}
	if !present.Unopened && len(entry.Extensions) == 0 {
		return nil
	}
	return p.furnish(ctx, name, entry, present.Unopened)
}

func checkDatabase(name string, entry inside.Database) error {
	if slices.Contains(builtIn, name) && (entry.Drop || cmp.Or(entry.Owner, inside.Superuser) != inside.Superuser) {
		return errors.New("it is PostgreSQL's own, and can be neither dropped nor given away")
	}
	if err := checkName(name); err != nil {
		return err
	}
	if err := checkRole(cmp.Or(entry.Owner, name)); err != nil {
		return fmt.Errorf("owner: %w", err)
	}
	return nil
}

func (p *pass) create(ctx context.Context, name string, entry inside.Database) error {
	// These two sort the same under every C library, so a new image cannot corrupt an index.
	encoding, locale := cmp.Or(entry.Encoding, "UTF8"), "C.UTF-8"
	if plain := spelling(encoding); plain != "utf8" && plain != "unicode" {
		locale = "C"
	}
	statement := fmt.Sprintf("create database %s owner %s connection limit 0 template template0 encoding %s lc_collate %s lc_ctype %s",
		ident(name), names.MemberIdentity, literal(encoding),
		literal(cmp.Or(entry.Collate, entry.Locale, locale)), literal(cmp.Or(entry.CType, entry.Locale, locale)))
	switch {
	case entry.ICULocale != "" && p.major < localeProviders:
		return fmt.Errorf("icuLocale needs PostgreSQL %d", localeProviders)
	case entry.ICULocale != "":
		statement += " locale_provider icu icu_locale " + literal(entry.ICULocale)
	case p.major >= localeProviders:
		statement += " locale_provider libc" // an imported template0 may have another
	}
	return run(ctx, p.conn, statement)
}

// spelling makes en_US.UTF-8 and en_US.utf8 the same.
func spelling(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }

// checkLocale says where the entry asks for what only a new database could have.
func (p *pass) checkLocale(ctx context.Context, entry inside.Database, present database) error {
	differs := func(wanted, has string) bool { return wanted != "" && spelling(wanted) != spelling(has) }
	var same bool
	var encoding string
	if entry.Encoding != "" {
		err := p.conn.QueryRow(ctx, `select pg_char_to_encoding($1) = $2, pg_encoding_to_char($2)::text`, entry.Encoding, present.Encoding).Scan(&same, &encoding)
		if err != nil {
			return err
		}
	}
	var has string
	switch {
	case entry.Encoding != "" && !same:
		has = "the encoding " + encoding
	case differs(cmp.Or(entry.Collate, entry.Locale), present.Collate):
		has = "the collation " + present.Collate
	case differs(cmp.Or(entry.CType, entry.Locale), present.CType):
		has = "the ctype " + present.CType
	case entry.ICULocale != "" && !present.ICU:
		has = "no ICU locale"
	default:
		return nil
	}
	return fmt.Errorf("it was created with %s, which cannot change", has)
}

// furnish does what needs a session in the database itself.
func (p *pass) furnish(ctx context.Context, name string, entry inside.Database, closed bool) error {
	conn, err := p.server.connect(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // the socket is closed either way
	whole, err := p.keepExtensions(ctx, conn, name, entry.Extensions)
	if err != nil || !closed {
		return err
	}
	if !whole && entry.InitSQL != "" {
		return errors.New("it stays closed until its extensions are there and its initSQL has run")
	}
	if err := pgx.BeginFunc(ctx, conn, func(pgx.Tx) error { return open(ctx, conn, name, entry) }); err != nil {
		return fmt.Errorf("it stays closed: %w", err)
	}
	return nil
}

// open takes the mark off a new database, in the transaction that runs its initSQL.
func open(ctx context.Context, conn *pgx.Conn, name string, entry inside.Database) error {
	// The session of a pass that was cut short may still be at it.
	if err := run(ctx, conn, "select pg_advisory_xact_lock(0)"); err != nil {
		return err
	}
	var closed bool
	if err := conn.QueryRow(ctx, `select `+unopened+` from pg_database where datname = current_database()`).Scan(&closed); err != nil || !closed {
		return err
	}
	for _, statement := range []string{
		"set local client_encoding = sql_ascii", // names that all databases share must not be converted to this one's encoding
		"alter database " + ident(name) + " owner to " + ident(entry.Owner),
		"alter database " + ident(name) + " connection limit -1",
		"set local client_encoding = utf8",
		`set local search_path = "$user", public`, // nobody else has been in here yet
	} {
		if err := run(ctx, conn, statement); err != nil {
			return err
		}
	}
	if entry.InitSQL == "" {
		return nil
	}
	// Within a DO block it cannot commit a part of itself.
	err := run(ctx, conn, "do "+literal("begin execute "+literal(strings.TrimPrefix(entry.InitSQL, "\ufeff"))+"; end"))
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.Contains(refusal.Message, "EXECUTE of transaction commands") {
		err = errors.New("it is run in one transaction, and must hold no BEGIN or COMMIT")
	}
	if err != nil {
		return fmt.Errorf("initSQL: %w", err)
	}
	return nil
}
