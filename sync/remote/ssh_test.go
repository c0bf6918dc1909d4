//go:build linux

package remote

import (
	"io"
	"io/fs"
	"net"
	"testing"
	"time"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pgkeel/pgkeel/sync/gittest"
)

func TestSSHWithCheckedHostKeysAndRotatedCredentials(t *testing.T) {
	t.Parallel()
	client, stranger, host := gittest.SSHKey(t, "ed25519", "a passphrase"), gittest.SSHKey(t, "ed25519", ""), gittest.SSHKey(t, "ed25519", "")
	// The server also has a key of a type that clients prefer and known_hosts does not list.
	address, server := gittest.ServeSSH(t, client, host, gittest.SSHKey(t, "ecdsa", "")), gittest.New(t)
	r := must(New("ssh://git@"+address+server.Dir, t.TempDir()))
	for _, step := range []struct{ key, value, failure string }{
		{keyIdentity, stranger.Private, "needs the keys"},
		{keyKnownHosts, "git.example.com " + host.Public, "key is unknown"},
		{keyKnownHosts, knownhosts.Normalize(address) + " " + stranger.Public, "key mismatch"},
		{keyKnownHosts, knownhosts.HashHostname(knownhosts.Normalize(address)) + " " + host.Public, "unable to authenticate"},
		{keyIdentity, client.Private, "identity in the Git Secret"},
		{keyPassword, "a passphrase", ""},
	} {
		writeKey(t, r, step.key, step.value)
		wantError(t, "with "+step.key, roundTrip(t, r), step.failure)
	}

	server.Commit("main", gittest.Files{"a": "1", "b": "1"})
	first := must(update(t, r, Unborn()))
	server.Commit("main", gittest.Files{"a": "2"})
	server.Commit("main", gittest.Files{"a": "3"})
	listing := must(r.List(t.Context()))
	defer listing.Close()
	// download has no second try to hide behind.
	tip := must(r.Fetch(t.Context(), "main")).commit.Hash
	received := must(listing.download(tip, first, 1))
	second := must(received.snapshot(tip))
	if a := must(fs.ReadFile(second, "a")); string(a) != "3" || len(received.objects) != 3 || !r.Descends(t.Context(), second, first) {
		t.Errorf("got %q in %d objects", a, len(received.objects))
	}

	r.endpoint.Path = gittest.New(t).Dir
	if heads, err := r.Heads(t.Context()); err != nil || len(heads) > 0 {
		t.Errorf("an empty repository has heads %v, %v", heads, err)
	}
}

func TestASilentSSHServerIsGivenUp(t *testing.T) {
	address := gittest.Listen(t, func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	key := gittest.SSHKey(t, "ed25519", "")
	r := must(New("ssh://git@"+address+"/fleet.git", t.TempDir()))
	writeKey(t, r, keyIdentity, key.Private)
	writeKey(t, r, keyKnownHosts, knownhosts.Normalize(address)+" "+key.Public)
	r.limits.list = 100 * time.Millisecond
	_, err := r.Heads(t.Context())
	wantError(t, "listing", err, "the server did not finish within 100ms")
}
