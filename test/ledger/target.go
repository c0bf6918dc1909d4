package ledger

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
)

// Dial opens connections from some place in the network.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Login is who a client says it is.
type Login struct {
	User, Password, Database string
	// TLS is nil for a connection in the clear.
	TLS *tls.Config
}

// Target is a server or a Service, as seen from one place.
type Target struct {
	Login
	// Name is for messages.
	Name string
	// Dial opens a connection to it, wherever it is by then.
	Dial func(context.Context) (net.Conn, error)
}

// At is the target at an IP address, on PostgreSQL's usual port.
func (l Login) At(name, ip string, from Dial) Target {
	return Target{Login: l, Name: name, Dial: func(ctx context.Context) (net.Conn, error) {
		return from(ctx, "tcp", net.JoinHostPort(ip, "5432"))
	}}
}

// Connect opens a session.
func (t Target) Connect(ctx context.Context) (*pgconn.PgConn, error) {
	// The host is a placeholder that needs no look-up: Dial decides where the connection goes.
	config, err := pgconn.ParseConfig("host=127.0.0.1 sslmode=disable application_name=ledger")
	if err != nil {
		return nil, err
	}
	config.User, config.Password, config.Database, config.TLSConfig = t.User, t.Password, t.Database, t.TLS
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return t.Dial(ctx) }
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return conn, nil
}

// Query runs SQL in a session of its own, and returns the first column of every row.
func (t Target) Query(ctx context.Context, sql string) ([]string, error) {
	conn, err := t.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	var column []string
	for _, result := range results {
		for _, row := range result.Rows {
			column = append(column, string(row[0]))
		}
	}
	return column, nil
}
