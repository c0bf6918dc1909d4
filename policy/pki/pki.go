// Package pki owns a cluster's certificate authority. Each cluster has its own, so that a certificate is good for
// one cluster only.
package pki

import (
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
	lifetime = 10 * 365 * 24 * time.Hour
	backdate = 24 * time.Hour // so that a node whose clock is behind accepts a new certificate
)

// Pair is a certificate and its private key, both as PEM.
type Pair struct {
	Cert, Key []byte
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
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(lifetime)
	template.BasicConstraintsValid = true
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, nil
}
