package pki

import (
	"crypto/x509"
	"errors"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
)

// The keys of Cluster.CASecret that are there during a renewal.
const (
	keyNextCert = "next.crt"
	keyNextKey  = "next.key"
	keyPrevious = "previous.crt"
)

// Authorities are the content of Cluster.CASecret. An authority is trusted long before it signs, and until it
// expires, so it never matters which side of a connection has heard of a step first.
type Authorities struct {
	// Signer issues the certificates, and Next is to follow it.
	Signer, Next Pair
	// Previous is the certificate of the signer before.
	Previous []byte
}

// ReadAuthorities reads the data of a Secret.
func ReadAuthorities(data map[string][]byte) (Authorities, error) {
	a := Authorities{Signer: Pair{Cert: data[names.KeyCACert], Key: data[names.KeyCAKey]}, Previous: Join(data[keyPrevious])}
	if !a.Signer.signs() {
		return Authorities{}, errors.New("the certificate authority is damaged")
	}
	if next := (Pair{Cert: data[keyNextCert], Key: data[keyNextKey]}); next.signs() {
		a.Next = next
	}
	return a, nil
}

// signs says whether certificates that the pair issues will verify.
func (p Pair) signs() bool {
	leaf := p.leaf()
	return leaf != nil && leaf.IsCA && (leaf.KeyUsage == 0 || leaf.KeyUsage&x509.KeyUsageCertSign != 0)
}

// Data is what ReadAuthorities reads.
func (a Authorities) Data() map[string][]byte {
	data := map[string][]byte{names.KeyCACert: a.Signer.Cert, names.KeyCAKey: a.Signer.Key}
	if a.Next.Cert != nil {
		data[keyNextCert], data[keyNextKey] = a.Next.Cert, a.Next.Key
	}
	if a.Previous != nil {
		data[keyPrevious] = a.Previous
	}
	return data
}

// Bundle is all that vouches for a member or a controller.
func (a Authorities) Bundle() []byte { return Join(a.Previous, a.Signer.Cert, a.Next.Cert) }

// renew takes the steps that are due, and says when the next is.
func (a *Authorities) renew(commonName string, now time.Time) (time.Time, error) {
	signer := parseCerts(a.Signer.Cert)
	if a.Next.Cert == nil && (signer == nil || !now.Before(signer[0].NotAfter.Add(-Notice))) {
		next, err := NewAuthority(commonName, now)
		if err != nil {
			return now, err
		}
		a.Next = next.Pair
	}
	if signer == nil {
		*a = Authorities{Signer: a.Next}
		return a.renew(commonName, now)
	}
	end := signer[0].NotAfter
	due := end.Add(-Notice)
	if a.Next.Cert != nil {
		// Half of the time that is left goes to spreading the new authority, and half to spreading what it signs.
		made := parseCerts(a.Next.Cert)[0].NotBefore.Add(backdate)
		if due = made.Add(end.Sub(made) / 2); !now.Before(due) {
			*a = Authorities{Signer: a.Next, Previous: a.Signer.Cert}
			return a.renew(commonName, now)
		}
	}
	if previous := parseCerts(a.Previous); previous != nil {
		if now.Before(previous[0].NotAfter) {
			return earlier(due, previous[0].NotAfter), nil
		}
		a.Previous = nil
	}
	return due, nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
