package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
)

// maxFile keeps Cluster.TLSSecret within the size of a Secret, also while it holds two bundles.
const maxFile = 256 << 10

// Custom is a server certificate of the user's that is known to work, with its authorities.
type Custom struct {
	Pair
	Authorities []byte
}

// Early says that a certificate is not valid yet, as when its issuer's clock is ahead.
type Early struct{ From time.Time }

func (e Early) Error() string {
	return "its certificate is not valid before " + e.From.Format(time.RFC3339)
}

// ParseCustom reads the data of a Secret as cert-manager writes it. It refuses whatever PostgreSQL would not load or
// a standby would not accept.
func ParseCustom(data map[string][]byte, host string, now time.Time) (*Custom, error) {
	for _, key := range []string{names.KeyCert, names.KeyKey, names.KeyCACert} {
		if len(data[key]) == 0 {
			return nil, fmt.Errorf("it has no %s", key)
		} else if len(data[key]) > maxFile {
			return nil, fmt.Errorf("its %s is larger than %d KiB", key, maxFile>>10)
		}
	}
	parsed, err := tls.X509KeyPair(unmark(data[names.KeyCert]), unmark(data[names.KeyKey]))
	if err != nil {
		return nil, errors.New("its tls.crt and tls.key are not a certificate and its unencrypted key, as PEM")
	}
	chain, err := verify(parsed.Leaf, data[names.KeyCert], data[names.KeyCACert], host, now)
	if err != nil {
		return nil, err
	}
	var shown [][]byte
	for _, cert := range chain[:max(len(chain)-1, 1)] {
		shown = append(shown, cert.Raw)
	}
	pair, err := encodePair(parsed.PrivateKey, shown...)
	if err == nil && !pair.lasts(now.Add(lastCall)) {
		err = fmt.Errorf("its certificate expires at %s", pair.end().Format(time.RFC3339))
	}
	if err != nil {
		return nil, err
	}
	return &Custom{Pair: pair, Authorities: Join(data[names.KeyCACert])}, nil
}

// verify finds the chain as libpq does, which trusts only an authority that has signed itself. Its errors do not
// tell the time, or each look would change the status.
func verify(leaf *x509.Certificate, shown, authorities []byte, host string, now time.Time) ([]*x509.Certificate, error) {
	switch {
	case now.After(leaf.NotAfter):
		return nil, fmt.Errorf("its certificate expired at %s", leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return nil, Early{leaf.NotBefore}
	case leaf.VerifyHostname(host) != nil:
		return nil, fmt.Errorf("its certificate lacks the DNS name %s", host)
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	options.Intermediates.AppendCertsFromPEM(Join(shown, authorities))
	for _, cert := range parseCerts(authorities) {
		if bytes.Equal(cert.RawIssuer, cert.RawSubject) {
			options.Roots.AddCert(cert)
		}
	}
	chains, err := leaf.Verify(options)
	if err != nil {
		return nil, errors.New("its ca.crt holds no valid root authority that vouches for tls.crt as a server's")
	}
	for _, cert := range chains[0] {
		if !usable(cert) {
			return nil, errors.New("each key in its chain must be RSA of at least 2048 bits, or ECDSA of at least 256")
		}
	}
	return chains[0], nil
}

// usable leaves out short keys, which OpenSSL does not load, and Ed25519, with which SCRAM cannot bind its channel.
func usable(cert *x509.Certificate) bool {
	switch key := cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048
	case *ecdsa.PublicKey:
		return key.Params().BitSize >= 256
	}
	return false
}

// end is when the first certificate of the chain expires. It is zero for none.
func (p Pair) end() (end time.Time) {
	for i, cert := range parseCerts(p.Cert) {
		if i == 0 || cert.NotAfter.Before(end) {
			end = cert.NotAfter
		}
	}
	return end
}

func (p Pair) lasts(until time.Time) bool { return until.Before(p.end()) }
