package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/test/need"
)

// Key is a key pair made by ssh-keygen or gpg.
type Key struct {
	Public, Private string
	// settings make git sign with it, and trust it.
	settings [][2]string
}

// SSHKey makes a key of a type such as ed25519. One with a passphrase cannot be used for CommitSigned.
func SSHKey(t testing.TB, kind, passphrase string) Key {
	file := filepath.Join(t.TempDir(), "key")
	output(t, need.Tool(t, "ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-C", "test", "-f", file)
	key := Key{Public: read(t, file+".pub"), Private: read(t, file)}
	save(t, file+".allowed", "* "+key.Public)
	key.settings = [][2]string{
		{"commit.gpgSign", "true"}, {"gpg.format", "ssh"}, {"user.signingKey", file}, {"gpg.ssh.allowedSignersFile", file + ".allowed"},
	}
	return key
}

// PGPKey makes a key in a keyring of its own.
func PGPKey(t testing.TB) Key {
	// The agent's socket lies in this directory, whose path must be short for that. The agent ends with it.
	home, err := os.MkdirTemp("", "gpg")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	gpg := filepath.Join(home, "gpg")
	save(t, gpg, "#!/bin/sh\nexec "+need.Tool(t, "gpg")+" --homedir "+home+` --batch "$@"`)
	output(t, gpg, "--passphrase=", "--quick-generate-key", "test <test@example.com>", "ed25519", "sign", "never")
	return Key{
		Public: output(t, gpg, "--armor", "--export"), Private: output(t, gpg, "--armor", "--export-secret-keys"),
		settings: [][2]string{{"commit.gpgSign", "true"}, {"gpg.program", gpg}},
	}
}

// Signed says whether git itself finds the commit signed by the key.
func (r *Repository) Signed(key Key, commit string) bool {
	var args []string
	for _, setting := range key.settings {
		args = append(args, "-c", setting[0]+"="+setting[1])
	}
	_, err := r.try(r.Dir, append(args, "verify-commit", commit)...)
	return err == nil
}

func output(t testing.TB, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", cmd, err, &complaints)
	}
	return string(out)
}

func read(t testing.TB, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func save(t testing.TB, file, content string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}
