package link

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// Credentials is the mutual TLS of one cluster, for either side.
func Credentials(cluster names.Cluster, authority []byte, own pki.Pair) (*tls.Config, error) {
	certificate, err := tls.X509KeyPair(own.Cert, own.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, errors.New("the certificate authority holds no certificate")
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}, ServerName: cluster.ServerName(),
		RootCAs: roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// Dial keeps a connection to that address until the context ends.
func (e *End[In]) Dial(ctx context.Context, address string, credentials *tls.Config) {
	for failures := 1; ctx.Err() == nil; failures++ {
		dialer := tls.Dialer{Config: latest(credentials), NetDialer: &net.Dialer{Timeout: e.Timeout()}}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			failures, err = 1, e.exchange(ctx, conn)
		}
		slog.Debug("no link", "address", address, "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Duration(failures)*20*time.Millisecond, heartbeat)):
		}
	}
}

// Accept serves a connection until it breaks. What the other side says is heard only if its certificate has that
// common name; any other of the cluster's may listen.
func (e *End[In]) Accept(ctx context.Context, raw net.Conn, credentials *tls.Config, speaker string) error {
	conn := tls.Server(raw, credentials)
	handshake, cancel := context.WithTimeout(ctx, 2*e.Timeout())
	defer cancel()
	if err := conn.HandshakeContext(handshake); err != nil {
		return errors.Join(err, raw.Close())
	}
	if conn.ConnectionState().PeerCertificates[0].Subject.CommonName != speaker {
		e.Hear = func(*In) {}
	}
	return e.exchange(ctx, conn)
}
