package pooler

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgkeel/pgkeel/policy/names"
)

const (
	// maxGreeting bounds the first message of either side.
	maxGreeting = 10000
	cancelCode  = 80877102
	// refusalGrace is how long a primary may take to act on what its agent has already announced.
	refusalGrace = 2 * time.Second
	// cancelPatience bounds the delivery of a request to cancel a query.
	cancelPatience = 5 * time.Second
)

// relay is the server that PgBouncer connects to. By itself PgBouncer can neither cut a dead primary off without
// dropping the clients that wait, nor verify a name while it connects by address.
type relay struct {
	gate   *gate
	port   int
	verify func() *tls.Config
	grace  time.Duration
}

func (r *relay) serve(ctx context.Context, listener net.Listener) {
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			sleep(ctx, tick)
			continue
		}
		go func() {
			defer func() { _ = conn.Close() }()
			if err := r.carry(ctx, conn); err != nil {
				slog.Warn("a connection never reached the primary", "error", err)
			}
		}()
	}
}

// carry joins one of PgBouncer's connections to the primary. Until a primary takes it, it is left unanswered: after
// a login that fails, PgBouncer turns clients away instead of queueing them.
func (r *relay) carry(ctx context.Context, conn net.Conn) error {
	greeting, err := readMessage(conn, 0)
	if err != nil {
		return err
	}
	if binary.BigEndian.Uint32(greeting[4:]) == cancelCode {
		return r.cancel(ctx, greeting)
	}
	if greeting, err = redirect(greeting); err != nil {
		return err
	}
	// Whatever PgBouncer does before it has an answer, it has given up.
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	fromBouncer, spoke := bufio.NewReader(conn), make(chan struct{})
	go func() {
		_, _ = fromBouncer.Peek(1) // the copy meets the same error
		giveUp()
		close(spoke)
	}()
	session, err := r.await(waiting, greeting)
	if err != nil {
		return err
	}
	defer session.close()
	defer context.AfterFunc(session.tenure, func() { _ = conn.Close() })()
	go func() {
		<-spoke
		_, _ = io.Copy(session.conn, fromBouncer) // an error is the end of the session, which both sides log
		_ = session.conn.NetConn().Close()
	}()
	if _, err := conn.Write(session.answer); err == nil {
		_, _ = io.Copy(conn, session.conn)
	}
	return nil
}

// session is a connection that a primary has answered.
type session struct {
	conn   *tls.Conn
	answer []byte
	tenure context.Context
	close  func()
}

// await tries until a primary answers with anything but a refusal that may pass.
func (r *relay) await(ctx context.Context, greeting []byte) (*session, error) {
	var tried primary
	var since time.Time
	var failed error
	for {
		to, tenure, err := r.gate.enter(ctx)
		if err != nil {
			return nil, errors.Join(errors.New("PgBouncer gave up waiting for a primary"), failed)
		}
		if to != tried {
			tried, since = to, time.Now()
		}
		s, err := r.greet(ctx, tenure, to, greeting)
		if err == nil {
			if !passes(s.answer) || time.Since(since) > r.grace {
				return s, nil
			}
			s.close()
		}
		if failed = err; !sleep(ctx, min(5*time.Millisecond+time.Since(since)/10, tick)) {
			return nil, errors.Join(errors.New("PgBouncer gave up waiting for the primary"), failed)
		}
	}
}

// greet has entered the gate, and leaves it if it fails.
func (r *relay) greet(ctx, tenure context.Context, to primary, greeting []byte) (*session, error) {
	attempt, abandon := context.WithCancel(tenure)
	defer context.AfterFunc(ctx, abandon)()
	s := &session{tenure: tenure, close: func() { abandon(); r.gate.leave() }}
	var err error
	if s.conn, err = r.send(attempt, to, greeting); err == nil {
		s.answer, err = readMessage(s.conn, 1)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("%s: %w", to.address, err)
	}
	return s, nil
}

// send opens a verified connection that lasts as long as the context, and sends the first message on it.
func (r *relay) send(ctx context.Context, to primary, greeting []byte) (*tls.Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(to.address, strconv.Itoa(r.port)))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	request, _ := new(pgproto3.SSLRequest).Encode(nil) // it is a constant
	if _, err := raw.Write(request); err != nil {
		return nil, err
	}
	var answer [1]byte
	if _, err := io.ReadFull(raw, answer[:]); err != nil || answer[0] != 'S' {
		return nil, errors.Join(errors.New("the server did not agree to TLS"), err)
	}
	conn := tls.Client(raw, r.verify())
	_, err = conn.Write(greeting)
	return conn, err
}

// cancel does not wait at the gate: the query may be what holds a pause up.
func (r *relay) cancel(ctx context.Context, request []byte) error {
	c, _ := r.gate.look()
	if c.primary == (primary{}) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, cancelPatience)
	defer cancel()
	conn, err := r.send(ctx, c.primary, request)
	if err == nil {
		_, _ = io.Copy(io.Discard, conn) // the server hangs up once it has acted
	}
	return err
}

// readMessage reads a whole message, in which that many bytes come before the length.
func readMessage(from io.Reader, before int) ([]byte, error) {
	message := make([]byte, before+4)
	if _, err := io.ReadFull(from, message); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(message[before:])
	if length < 8 || length > maxGreeting {
		return nil, fmt.Errorf("a first message of %d bytes", length)
	}
	message = append(message, make([]byte, length-4)...)
	_, err := io.ReadFull(from, message[before+4:])
	return message, err
}

// redirect sends the look-ups of passwords to the one database that has the function. Before version 1.19,
// PgBouncer makes them in whichever database the client asks for.
func redirect(greeting []byte) ([]byte, error) {
	var startup pgproto3.StartupMessage
	if err := startup.Decode(greeting[4:]); err != nil || startup.Parameters["user"] != names.PoolerRole {
		return greeting, err
	}
	startup.Parameters["database"] = names.PoolerDatabase
	return startup.Encode(nil)
}

// passes says that the answer is that of a server which is starting or stopping, or has yet to read the pg_hba.conf
// that lets clients in.
func passes(answer []byte) bool {
	const cannotConnectNow, noEntry = "57P03", "28000"
	var refusal pgproto3.ErrorResponse
	return answer[0] == 'E' && refusal.Decode(answer[5:]) == nil && (refusal.Code == cannotConnectNow || refusal.Code == noEntry)
}
