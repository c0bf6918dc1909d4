package signature

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"
)

// The format is that of PROTOCOL.sshsig in OpenSSH.
const (
	sshArmor = "SSH SIGNATURE"
	sshMagic = "SSHSIG"
	// gitNamespace keeps what a key signed for another purpose from passing for a commit.
	gitNamespace = "git"
)

type sshEnvelope struct {
	Version                   uint32
	PublicKey                 []byte
	Namespace, Reserved, Hash string
	Signature                 []byte
}

// signedData is what the key signs. It is nil if the hash is unknown.
func signedData(hash string, commit []byte) []byte {
	var digest []byte
	switch hash {
	case "sha256":
		digest = new(sha256.Sum256(commit))[:]
	case "sha512":
		digest = new(sha512.Sum512(commit))[:]
	default:
		return nil
	}
	return append([]byte(sshMagic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Digest                    []byte
	}{gitNamespace, "", hash, digest})...)
}

func signSSH(key ssh.Signer, commit []byte) (string, error) {
	algorithm := key.PublicKey().Type()
	if algorithm == ssh.KeyAlgoRSA {
		algorithm = ssh.KeyAlgoRSASHA512
	}
	// Every key that ssh parses can choose its algorithm.
	signature, err := key.(ssh.AlgorithmSigner).SignWithAlgorithm(rand.Reader, signedData("sha512", commit), algorithm)
	if err != nil {
		return "", err
	}
	envelope := sshEnvelope{
		Version: 1, PublicKey: key.PublicKey().Marshal(), Namespace: gitNamespace, Hash: "sha512", Signature: ssh.Marshal(signature),
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: sshArmor, Bytes: append([]byte(sshMagic), ssh.Marshal(envelope)...)})), nil
}

func (k Keyring) verifySSH(commit []byte, armored string) error {
	block, _ := pem.Decode([]byte(armored))
	if block == nil {
		return errInvalid
	}
	var envelope sshEnvelope
	var signature ssh.Signature
	content, ok := bytes.CutPrefix(block.Bytes, []byte(sshMagic))
	if !ok || ssh.Unmarshal(content, &envelope) != nil || ssh.Unmarshal(envelope.Signature, &signature) != nil {
		return errInvalid
	}
	i := slices.IndexFunc(k.ssh, func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), envelope.PublicKey) })
	if i < 0 {
		return errUntrusted
	}
	// The format ssh-rsa hashes with SHA-1.
	data := signedData(envelope.Hash, commit)
	if data == nil || envelope.Version != 1 || envelope.Namespace != gitNamespace || signature.Format == ssh.KeyAlgoRSA {
		return errInvalid
	}
	if err := k.ssh[i].Verify(data, &signature); err != nil {
		return fmt.Errorf("%w: %v", errInvalid, err)
	}
	return nil
}
