package importer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// PostgreSQL's error codes.
const (
	duplicateObject  = "42710"
	undefinedObject  = "42704"
	cannotConnectNow = "57P03"
)

// source is the server that is imported.
type source struct {
	address, user, password string
	// conninfo lacks the password, so that it can be on a command line.
	conninfo string
	slot     string
}

// newSource writes the keys that libpq takes only from files.
func newSource(o Options, dir string) (source, error) {
	port, mode := strconv.Itoa(int(cmp.Or(o.Source.Port, names.PostgresPort))), "require"
	if o.Keys.CA != "" {
		mode = "verify-full"
	}
	s := source{
		address: net.JoinHostPort(o.Source.Host, port), user: cmp.Or(o.Source.User, inside.Superuser), password: o.Keys.Password,
		slot: Slot(o.Cluster),
	}
	s.conninfo = keyword("host", o.Source.Host) + keyword("port", port) + keyword("user", s.user) +
		keyword("sslmode", cmp.Or(o.Source.SSLMode, mode)) + " application_name=pgkeel_import connect_timeout=5"
	for name, content := range map[string]string{"sslrootcert": o.Keys.CA, "sslcert": o.Keys.Cert, "sslkey": o.Keys.Key} {
		if content == "" {
			continue
		}
		s.conninfo += keyword(name, filepath.Join(dir, name))
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return s, err
		}
	}
	return s, nil
}

// Slot is the slot through which a cluster follows its source. It does not begin as pgkeel's own slots do, which a
// source that is a pgkeel cluster would drop.
func Slot(c names.Cluster) string {
	const room = 47
	digest := sha256.Sum256([]byte(c.String()))
	name := strings.NewReplacer("-", "_", ".", "_").Replace(c.Namespace + "_" + c.Name)
	return fmt.Sprintf("import_%.*s_%x", room, name, digest[:4])
}

func keyword(name, value string) string {
	return " " + name + "='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}

// libpq is the source for PostgreSQL's programs, which would otherwise wait for a dead one for hours.
func (s source) libpq() string {
	return s.conninfo + " gssencmode=disable keepalives_idle=10 keepalives_interval=5 keepalives_count=4"
}

func (s source) connect(ctx context.Context, database string, parameters map[string]string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(s.conninfo + " default_query_exec_mode=exec")
	if err != nil {
		return nil, fmt.Errorf("the import's certificates or address are unusable: %w", cmp.Or(errors.Unwrap(err), err))
	}
	config.Password, config.Database, config.RuntimeParams = s.password, database, parameters
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, &unreachable{address: s.address, cause: err}
	}
	return conn, nil
}

// session opens an ordinary session in the source's database postgres, or else in template1.
func (s source) session(ctx context.Context) (*pgx.Conn, error) {
	const noSuchDatabase = "3D000"
	parameters := map[string]string{
		"application_name": "pgkeel_import", "client_encoding": "UTF8", "search_path": "pg_catalog, pg_temp",
		"role": "none", "idle_in_transaction_session_timeout": "0",
	}
	conn, err := s.connect(ctx, "postgres", parameters)
	if code(err) == noSuchDatabase {
		return s.connect(ctx, "template1", parameters)
	}
	return conn, err
}

// replication opens a session that takes replication commands.
func (s source) replication(ctx context.Context) (*pgconn.PgConn, error) {
	conn, err := s.connect(ctx, "", map[string]string{"application_name": "pgkeel_import", "replication": "true"})
	if err != nil {
		return nil, err
	}
	return conn.PgConn(), nil
}

// identity is what a source says of itself.
type identity struct {
	systemID string
	major    int
	standby  bool
}

func identify(ctx context.Context, conn *pgconn.PgConn) (identity, error) {
	results, err := conn.Exec(ctx, "IDENTIFY_SYSTEM").ReadAll()
	if err != nil {
		return identity{}, err
	}
	if len(results) == 0 || len(results[0].Rows) == 0 || len(results[0].Rows[0]) == 0 {
		return identity{}, errors.New("the source does not identify itself")
	}
	return identity{systemID: string(results[0].Rows[0][0]), major: major(conn), standby: conn.ParameterStatus("in_hot_standby") == "on"}, nil
}

func major(conn *pgconn.PgConn) (version int) {
	_, _ = fmt.Sscanf(conn.ParameterStatus("server_version"), "%d", &version) // what is no number is the version of no image
	return version
}

// keepSlot makes the slot unless it is there. A failover of the source loses it.
func (s source) keepSlot(ctx context.Context, conn *pgconn.PgConn) error {
	err := conn.Exec(ctx, "CREATE_REPLICATION_SLOT "+s.slot+" PHYSICAL RESERVE_WAL").Close()
	if err != nil && code(err) != duplicateObject {
		return fmt.Errorf("create the slot %s on the source: %w", s.slot, plain(err))
	}
	return nil
}

func (s source) dropSlot(ctx context.Context, conn *pgconn.PgConn) error {
	err := conn.Exec(ctx, "DROP_REPLICATION_SLOT "+s.slot+" WAIT").Close()
	if err != nil && code(err) != undefinedObject {
		return fmt.Errorf("drop the slot %s on the source: %w", s.slot, plain(err))
	}
	return nil
}

func code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// plain is an error without what differs from one attempt to the next, such as the local port.
func plain(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return errors.New(refusal.Message)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return errors.New("no such host")
	}
	if pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer")
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Err
	}
	if connect, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return connect.Unwrap()
	}
	return err
}

// unreachable is a failure to connect to the source.
type unreachable struct {
	address string
	cause   error
}

func (u *unreachable) Unwrap() error { return u.cause }

func (u *unreachable) Error() string {
	first, _, _ := strings.Cut(plain(u.cause).Error(), "\n")
	return fmt.Sprintf("cannot connect to %s: %s", u.address, first)
}
