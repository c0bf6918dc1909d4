// Package signature owns the signatures of commits, in Git's two forms: OpenPGP and SSH.
package signature

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"golang.org/x/crypto/ssh"
)

// The ways in which a commit fails to be trusted. Each reads on from "commit 1a2b3c4".
var (
	errUnsigned  = errors.New("is not signed")
	errUntrusted = errors.New("is signed by a key that is not trusted")
	errInvalid   = errors.New("has a signature that is not valid")
)

// Keyring is a set of trusted public keys.
type Keyring struct {
	pgp openpgp.EntityList
	ssh []ssh.PublicKey
}

var pgpBlock = regexp.MustCompile(`(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----`)

// ParseKeyring reads any mix of armored OpenPGP keys, SSH public keys one to a line, and comments.
func ParseKeyring(text string) (Keyring, error) {
	var k Keyring
	for _, block := range pgpBlock.FindAllString(text, -1) {
		entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(block))
		if err != nil {
			return k, fmt.Errorf("an OpenPGP key cannot be read: %w", err)
		}
		k.pgp = append(k.pgp, entities...)
	}
	blank := func(block string) string { return strings.Repeat("\n", strings.Count(block, "\n")) }
	for i, line := range strings.Split(pgpBlock.ReplaceAllStringFunc(text, blank), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		// Options would narrow the trust in a key, so they must not be ignored.
		key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil || len(options) > 0 {
			return k, fmt.Errorf("line %d is neither an SSH public key as in a .pub file nor part of an armored OpenPGP one", i+1)
		}
		k.ssh = append(k.ssh, key)
	}
	if len(k.pgp)+len(k.ssh) == 0 {
		return k, errors.New("holds no key")
	}
	return k, nil
}

// With adds the public half of a signer.
func (k Keyring) With(s *Signer) Keyring {
	if s.pgp != nil {
		k.pgp = append(openpgp.EntityList{s.pgp}, k.pgp...)
	} else {
		k.ssh = append([]ssh.PublicKey{s.ssh.PublicKey()}, k.ssh...)
	}
	return k
}

// Verify checks that one of the keys made the armored signature of a commit.
func (k Keyring) Verify(commit []byte, signature string) error {
	switch {
	case signature == "":
		return errUnsigned
	case strings.HasPrefix(signature, "-----BEGIN "+sshArmor):
		return k.verifySSH(commit, signature)
	}
	_, err := openpgp.CheckArmoredDetachedSignature(k.pgp, bytes.NewReader(commit), strings.NewReader(signature), nil)
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return errUntrusted
	case err != nil:
		return fmt.Errorf("%w: %v", errInvalid, err)
	}
	return nil
}

// Signer is a private key of either form.
type Signer struct {
	pgp *openpgp.Entity
	ssh ssh.Signer
}

// ParseSigner reads an armored OpenPGP private key or an SSH one. The passphrase may be empty.
func ParseSigner(key, passphrase string) (*Signer, error) {
	var s Signer
	var err error
	switch {
	case strings.HasPrefix(key, "-----BEGIN PGP"):
		s.pgp, err = parsePGP(key, passphrase)
	case passphrase != "":
		s.ssh, err = ssh.ParsePrivateKeyWithPassphrase([]byte(key), []byte(passphrase))
	default:
		s.ssh, err = ssh.ParsePrivateKey([]byte(key))
	}
	return &s, err
}

func parsePGP(key, passphrase string) (*openpgp.Entity, error) {
	entities, err := openpgp.ReadArmoredKeyRing(strings.NewReader(key))
	if err != nil {
		return nil, err
	}
	if len(entities) != 1 || entities[0].PrivateKey == nil {
		return nil, errors.New("must be one private key")
	}
	return entities[0], entities[0].DecryptPrivateKeys([]byte(passphrase))
}

// Sign returns the armored signature of a commit.
func (s *Signer) Sign(commit []byte) (string, error) {
	if s.pgp == nil {
		return signSSH(s.ssh, commit)
	}
	var signature strings.Builder
	err := openpgp.ArmoredDetachSign(&signature, s.pgp, bytes.NewReader(commit), nil)
	return signature.String(), err
}
