package postgres

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// More files in Instance.Run. What PostgreSQL shows may be the user's certificate, and is never used to log in.
const (
	shownCertFile         = "server.crt"
	shownKeyFile          = "server.key"
	serverAuthoritiesFile = "server-ca.crt"
)

// Certify writes the certificates, and says whether any has changed. They are copies because PostgreSQL and libpq
// refuse a key that others can read, as they can a mounted Secret's.
func (i *Instance) Certify(mount pki.Mount, now time.Time) (changed bool, err error) {
	shown := mount.Shown(now)
	for _, file := range []struct {
		name    string
		content []byte
	}{
		{authorityFile, mount.Authorities}, {serverAuthoritiesFile, mount.ServerAuthorities()},
		{keyFile, mount.Member.Key}, {certFile, mount.Member.Cert},
		{shownKeyFile, shown.Key}, {shownCertFile, shown.Cert},
	} {
		if old, _ := os.ReadFile(i.path(file.name)); !bytes.Equal(old, file.content) { // one that cannot be read differs
			changed, err = true, errors.Join(err, i.write(file.name, file.content))
		}
	}
	return changed, err
}

// Recertify has the server read its certificates again. Unlike Reload it writes nothing, so it cannot undo a fence.
func (s *Server) Recertify() {
	_ = s.postmaster.Signal(syscall.SIGHUP) // it may have exited
}

// lendKey lets the WAL receiver log in for that term. What it gets is a link, so that a renewal changes the key
// without touching, and so without bringing back, what the fence deletes.
func (i *Instance) lendKey(term record.Term) error {
	if err := os.Symlink(keyFile, i.path(upstreamKey(term))); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// memberTLS is for a session with another instance's PostgreSQL. It trusts and shows what libpq does.
func (i *Instance) memberTLS() (*tls.Config, error) {
	var failed error
	read := func(file string) []byte {
		content, err := os.ReadFile(i.path(file))
		failed = errors.Join(failed, err)
		return content
	}
	config, err := link.Credentials(i.Cluster, read(serverAuthoritiesFile), pki.Pair{Cert: read(certFile), Key: read(keyFile)})
	if err := errors.Join(failed, err); err != nil {
		return nil, err
	}
	config.ServerName = pki.Host(i.Cluster)
	return config, nil
}
