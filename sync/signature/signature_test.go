package signature

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/test/need"
)

// Package remote tests both forms against git itself.

func TestKeyringsThatWouldMislead(t *testing.T) {
	key := gittest.SSHKey(t, "ed25519", "")
	for text, want := range map[string]string{
		"# nobody":  "holds no key",
		key.Private: "line 1 is neither",
		key.Public + `valid-before="20200101" ` + key.Public:                             "line 2 is neither",
		"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nAA\n-----END PGP PUBLIC KEY BLOCK-----": "an OpenPGP key cannot be read",
	} {
		if _, err := ParseKeyring(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASignatureForAnotherPurposeIsNotValid(t *testing.T) {
	key, file := gittest.SSHKey(t, "ed25519", ""), filepath.Join(t.TempDir(), "key")
	keyring, err := ParseKeyring(key.Public)
	if err != nil || os.WriteFile(file, []byte(key.Private), 0o600) != nil {
		t.Fatal(err)
	}
	for namespace, valid := range map[string]bool{"git": true, "file": false} {
		sign := exec.Command(need.Tool(t, "ssh-keygen"), "-Y", "sign", "-f", file, "-n", namespace, "-O", "hashalg=sha256")
		sign.Stdin = strings.NewReader("a commit")
		signature, err := sign.Output()
		if err != nil {
			t.Fatal(err)
		}
		if err := keyring.Verify([]byte("a commit"), string(signature)); (err == nil) != valid {
			t.Errorf("for %s: got %v", namespace, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	keys := []gittest.Key{gittest.SSHKey(f, "ed25519", ""), gittest.PGPKey(f)}
	keyring, err := ParseKeyring(keys[0].Public + keys[1].Public)
	if err != nil {
		f.Fatal(err)
	}
	for _, key := range keys {
		signer, err := ParseSigner(key.Private, "")
		if err != nil {
			f.Fatal(err)
		}
		signature, err := signer.Sign([]byte("one commit"))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(signature)
	}
	f.Fuzz(func(t *testing.T, signature string) {
		if keyring.Verify([]byte("another commit"), signature) == nil {
			t.Errorf("took %q", signature)
		}
	})
}
