package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// Join makes one bundle of several, with each certificate once and nothing else.
func Join(bundles ...[]byte) []byte {
	var joined []byte
	for _, bundle := range bundles {
		for _, cert := range parseCerts(bundle) {
			if text := encodeCert(cert.Raw); !bytes.Contains(joined, text) {
				joined = append(joined, text...)
			}
		}
	}
	return joined
}

// covers says whether the bundle has every certificate of the other.
func covers(bundle, other []byte) bool {
	have := parseCerts(bundle)
	return !slices.ContainsFunc(parseCerts(other), func(cert *x509.Certificate) bool { return !slices.ContainsFunc(have, cert.Equal) })
}

// parseCerts skips what is no certificate, as TLS libraries do.
func parseCerts(bundle []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(unmark(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// unmark removes a byte-order mark, which would hide a file's first block.
func unmark(file []byte) []byte { return bytes.TrimPrefix(file, []byte("\ufeff")) }

func encodeCert(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
