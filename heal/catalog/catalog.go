// Package catalog owns the roles and databases inside a primary: those that the spec declares, and pgkeel's own.
// It keeps no state. A pass reads what is there and changes what differs, so an idle one writes nothing, and any
// may be cut short.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// home is the database that holds pgkeel's own objects.
const home = "postgres"

// Server is a primary, on whose socket the superuser needs no password.
type Server struct {
	// Socket is the socket's directory.
	Socket string
	Port   uint16
}

func (s Server) connect(ctx context.Context, database string) (*pgx.Conn, error) {
	config, err := scratch.Superuser(s.Socket, s.Port, database)
	if err != nil {
		return nil, err
	}
	maps.Copy(config.RuntimeParams, map[string]string{
		"lock_timeout":                     "3s",  // an entry that somebody has locked must not hold up the rest
		"pg_stat_statements.track_utility": "off", // it would keep verifiers
	})
	return pgx.ConnectConfig(ctx, config)
}

// Apply makes the server match the contents, as the spec has them and not completed, and the passwords, by role.
// Each entry that fails is a problem: a sentence that holds no secret, and stays the same while its cause does.
// An error says that the pass as a whole was cut short.
func Apply(ctx context.Context, server Server, contents inside.Contents, passwords map[string]string) (problems []string, err error) {
	p, err := begin(ctx, server)
	if err != nil {
		return nil, err
	}
	defer p.end(ctx)
	p.declared, p.complete, p.passwords = contents, contents.Complete(), passwords

	p.note("role", names.MemberIdentity, p.keepMember(ctx))
	p.note("role", names.PoolerRole, p.keepPooler(ctx))
	p.note("role", inside.Superuser, p.keepSuperuser(ctx))
	for _, step := range []func(context.Context) error{p.keepRoles, p.keepMemberships, p.keepDatabases, p.dropRoles} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if p.conn.IsClosed() || ctx.Err() != nil {
		return nil, errors.Join(errors.New("the session has ended"), context.Cause(ctx))
	}
	slices.Sort(p.problems)
	return p.problems, nil
}

// Adopt gives data from elsewhere what pgkeel's instances need of each other.
func Adopt(ctx context.Context, server Server) error {
	p, err := begin(ctx, server)
	if err != nil {
		return err
	}
	defer p.end(ctx)
	return p.keepMember(ctx)
}

// pass is one run over the catalog.
type pass struct {
	server Server
	conn   *pgx.Conn
	major  int

	declared, complete inside.Contents
	passwords          map[string]string
	problems           []string
}

func begin(ctx context.Context, server Server) (*pass, error) {
	conn, err := server.connect(ctx, home)
	if err != nil {
		return nil, err
	}
	p := &pass{server: server, conn: conn}
	if err := conn.QueryRow(ctx, `select current_setting('server_version_num')::int / 10000`).Scan(&p.major); err != nil {
		p.end(ctx)
		return nil, err
	}
	return p, nil
}

func (p *pass) end(ctx context.Context) { _ = p.conn.Close(ctx) } // the socket is closed either way

// note records an entry's failure, if it is one.
func (p *pass) note(kind, name string, err error) {
	if err != nil {
		p.problems = append(p.problems, fmt.Sprintf("%s %q: %s", kind, name, sentence(err)))
	}
}

// sentence is an error in one short line. PostgreSQL's details are left out, since they may quote rows.
func sentence(err error) string {
	const longest = 200
	text := err.Error()
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		text = strings.Replace(text, refusal.Error(), refusal.Message, 1)
	}
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > longest {
		return string(line[:longest]) + "…"
	}
	return string(line)
}

// run runs statements as one transaction, unless there is only one.
func run(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	_, err := conn.Exec(ctx, strings.Join(statements, ";\n"))
	return err
}

// list reads rows into the fields of a struct, in their order.
func list[T any](ctx context.Context, conn *pgx.Conn, sql string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, sql, args...) // its error comes with the rows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

func ident(name string) string { return pgx.Identifier{name}.Sanitize() }

// literal relies on standard_conforming_strings, with which each session starts.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// checkName refuses a name that PostgreSQL would silently take for another.
func checkName(name string) error {
	const longest = 63
	if name == "" || len(name) > longest || strings.ContainsRune(name, 0) {
		return fmt.Errorf("a name has 1 to %d bytes, and no NUL", longest)
	}
	return nil
}

// lookable are the keys that PostgreSQL can be asked about.
func lookable[T any](entries map[string]T) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(entries)), func(name string) bool { return checkName(name) != nil })
}

func sorted[T any](entries map[string]T) []string { return slices.Sorted(maps.Keys(entries)) }
