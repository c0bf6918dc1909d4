package remote

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/sync/gittest"
)

func TestSignaturesAgreeWithGit(t *testing.T) {
	t.Parallel()
	keys := map[string]gittest.Key{
		"OpenPGP": gittest.PGPKey(t), "ed25519": gittest.SSHKey(t, "ed25519", ""), "ecdsa": gittest.SSHKey(t, "ecdsa", ""), "rsa": gittest.SSHKey(t, "rsa", ""),
	}
	server, ctx := gittest.New(t), t.Context()
	r := must(New(server.URL, t.TempDir()))
	server.Commit("main", nil)
	unsigned := must(r.Fetch(ctx, "main"))
	wantError(t, "without keys", r.Verify(unsigned), "trustedKeys in the Git Secret: holds no key")
	for name, key := range keys {
		others := "# the team\n" + gittest.PGPKey(t).Public
		for other := range keys {
			if other != name {
				others += keys[other].Public
			}
		}
		server.CommitSigned(key, "main", gittest.Files{"a": name})
		signed := must(r.Fetch(ctx, "main"))
		writeKey(t, r, keyTrusted, others)
		wantError(t, name, r.Verify(signed), "is signed by a key that is not trusted")
		writeKey(t, r, keyTrusted, strings.ReplaceAll(others+key.Public, "\n", "\r\n"))
		wantError(t, name, r.Verify(signed), "")
		wantError(t, name, r.Verify(unsigned), "commit "+unsigned.Revision()[:7]+" is not signed")

		altered := *signed
		altered.commit.TreeHash = unsigned.commit.TreeHash
		wantError(t, name+" on other files", r.Verify(&altered), "has a signature that is not valid")

		writeKey(t, r, keySigning, key.Private)
		if own := must(r.Push(ctx, "main", signed, commit("signed", nil))); !server.Signed(key, own.Revision()) || server.Signed(key, unsigned.Revision()) {
			t.Errorf("%s: git does not take pgkeel's signature", name)
		}
	}
	server.Git("fsck", "--strict")
}

func TestGuardUndoesWhatIsNotSigned(t *testing.T) {
	t.Parallel()
	person, own := gittest.SSHKey(t, "ed25519", ""), gittest.SSHKey(t, "ed25519", "a passphrase")
	server, ctx := gittest.New(t), t.Context()
	r := must(New(server.URL, t.TempDir()))
	guard := func() (*Snapshot, error) { return r.Guard(ctx, "s", must(r.Fetch(ctx, "s"))) }
	server.Commit("s", gittest.Files{"README.md": "from before"})
	writeKey(t, r, keyTrusted, person.Public)
	for _, step := range []struct{ key, value, failure string }{
		{keyTrusted, person.Public, "needs signingKey"},
		{keySigning, own.Private, "signingKey in the Git Secret"},
		{keyPassphrase, "a passphrase", "push a signed commit to vouch for the branch"},
	} {
		writeKey(t, r, step.key, step.value)
		_, err := guard()
		wantError(t, "with "+step.key, err, step.failure)
	}

	vouched := server.CommitSigned(person, "s", gittest.Files{"pause/all.yaml": ""})
	tip := must(guard())
	if tip.Revision() != vouched {
		t.Fatal("a trusted commit was not taken as it is")
	}
	tip = must(r.Push(ctx, "s", tip, commit("status", map[string][]byte{"README.md": {1}})))
	server.Commit("s", gittest.Files{"pause/all.yaml": gittest.Deleted})
	last := server.CommitSigned(gittest.SSHKey(t, "ed25519", ""), "s", gittest.Files{"pause/prod/shop.yaml": ""})
	undone := must(guard())
	if _, err := fs.ReadFile(undone, "pause/all.yaml"); err != nil || server.Git("diff", tip.Revision(), "s") != "" || server.Git("rev-parse", "s^") != last {
		t.Errorf("the branch is not back to its files, on top of what was pushed: %v", err)
	}
	if must(guard()).Revision() != undone.Revision() {
		t.Error("pgkeel does not trust its own commit")
	}
	wantError(t, "as a source commit", r.Verify(undone), "not trusted")
}
