// Package pki owns a cluster's certificates, and the order in which they are renewed. Each cluster has an authority
// of its own, so that a certificate is good for one cluster only.
package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"
)

const (
	// Lifetime is long because replication needs the certificates, and must outlast a controller that is gone.
	Lifetime = 10 * Notice
	// Notice is how long before its end a certificate's renewal begins.
	Notice = 365 * 24 * time.Hour

	backdate = 24 * time.Hour // so that a node whose clock is behind accepts a new certificate
)

// Pair is a certificate and its private key, both as PEM.
type Pair struct {
	Cert, Key []byte
}

// Equal says whether both are the same bytes.
func (p Pair) Equal(other Pair) bool {
	return bytes.Equal(p.Cert, other.Cert) && bytes.Equal(p.Key, other.Key)
}

// leaf is nil unless the key belongs to the certificate.
func (p Pair) leaf() *x509.Certificate {
	parsed, _ := tls.X509KeyPair(p.Cert, p.Key) // a failure leaves it zero
	return parsed.Leaf
}

// Authority signs certificates.
type Authority struct {
	Pair
	signer tls.Certificate
}

// NewAuthority makes an authority with a new key.
func NewAuthority(commonName string, now time.Time) (*Authority, error) {
	template := &x509.Certificate{IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign}
	pair, err := sign(template, commonName, now, nil)
	if err != nil {
		return nil, err
	}
	return ParseAuthority(pair)
}

// ParseAuthority reads an authority that was stored.
func ParseAuthority(pair Pair) (*Authority, error) {
	signer, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority: %w", err)
	}
	return &Authority{Pair: pair, signer: signer}, nil
}

// Issue makes a certificate that serves a client, and a server under the given names.
func (a *Authority) Issue(commonName string, dnsNames []string, now time.Time) (Pair, error) {
	template := &x509.Certificate{
		DNSNames:    dnsNames,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	return sign(template, commonName, now, &a.signer)
}

// sign completes the template for a new key. Without a signer, that key signs for itself.
func sign(template *x509.Certificate, commonName string, now time.Time, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.Subject = pkix.Name{CommonName: commonName}
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(Lifetime)
	template.BasicConstraintsValid = true
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	return encodePair(key, cert)
}

func encodePair(key crypto.PrivateKey, chain ...[]byte) (pair Pair, err error) {
	private, err := x509.MarshalPKCS8PrivateKey(key)
	pair.Key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	for _, cert := range chain {
		pair.Cert = append(pair.Cert, encodeCert(cert)...)
	}
	return pair, err
}
