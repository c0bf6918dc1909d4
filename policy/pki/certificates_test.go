package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
)

var (
	shop  = names.Cluster{Namespace: "prod", Name: "shop"}
	plain = Wish{Cluster: shop, DNSNames: []string{Host(shop)}}
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func vouches(authorities []byte, pair Pair, now time.Time) bool {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now, DNSName: Host(shop)}
	options.Roots.AppendCertsFromPEM(authorities)
	options.Intermediates.AppendCertsFromPEM(pair.Cert)
	_, err := pair.leaf().Verify(options)
	return err == nil
}

// history renews as sync does, and checks that each step works beside the one before, which a pod may still have.
type history struct {
	Certificates
	t        *testing.T
	now, due time.Time
	// restarts has a new leader take each step, from what is stored.
	restarts bool
	steps    int
}

func born(t *testing.T, wish Wish) *history {
	h := &history{t: t, now: start}
	h.due = must(h.Renew(wish, start))
	return h
}

func (h *history) step(wish Wish) {
	h.t.Helper()
	before := h.Mount
	if h.restarts {
		h.Certificates = Certificates{Authorities: must(ReadAuthorities(h.Authorities.Data())), Mount: must(ParseMount(h.Mount.Data()))}
	}
	if h.due = must(h.Renew(wish, h.now)); !h.due.After(h.now) {
		h.t.Fatalf("at %s the next step is due at %s", h.now, h.due)
	}
	if !maps.EqualFunc(before.Data(), h.Mount.Data(), bytes.Equal) {
		h.steps++
	}
	for _, from := range []Mount{before, h.Mount} {
		for _, to := range []Mount{before, h.Mount} {
			if !vouches(from.Authorities, to.Member, h.now) || !vouches(from.Clients, to.Shown(h.now), h.now) {
				h.t.Fatalf("step %d at %s breaks a connection", h.steps, h.now)
			}
		}
	}
}

func (h *history) run(wish Wish, length time.Duration) {
	h.t.Helper()
	end := h.now.Add(length)
	for h.step(wish); h.due.Before(end); h.step(wish) {
		h.now = h.due
	}
	h.now = end
}

func TestDecadesOfRenewals(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		h := born(t, plain)
		h.restarts = restarts
		if h.run(plain, Lifetime-Notice-time.Hour); h.steps != 0 {
			t.Errorf("%d changes before any was due", h.steps)
		}
		first := h.Mount
		if h.run(plain, 150*24*time.Hour); !vouches(first.Authorities, h.Mount.Member, h.now) {
			t.Error("a copy of ca.crt stopped working within five months of the notice")
		}
		h.restarts = false // leaders that last for no overlap would never drop an authority
		h.run(plain, 3*Lifetime)
		if len(parseCerts(h.Mount.Clients)) != 1 || len(h.Authorities.Data()) != 2 || len(h.Mount.Data()) != 3 {
			t.Error("authorities pile up")
		}
	}
}

func TestAnAuthorityThatHasExpiredIsReplacedAtOnce(t *testing.T) {
	h, late := born(t, plain), start.Add(Lifetime+time.Hour)
	if must(h.Renew(plain, late)); !vouches(h.Mount.Authorities, h.Mount.Member, late) || !vouches(h.Mount.Clients, h.Mount.Member, late) {
		t.Error("it still does not work")
	}
}

func TestWhatCannotSignIsNoAuthority(t *testing.T) {
	if _, err := ReadAuthorities(Authorities{Signer: born(t, plain).Mount.Member}.Data()); err == nil {
		t.Error("a member's certificate passed")
	}
}

func TestOnlyANewNameReissues(t *testing.T) {
	h := born(t, plain)
	more := Wish{Cluster: shop, DNSNames: []string{Host(shop), "db.example.com"}}
	if h.run(more, time.Hour); h.steps != 1 || h.Mount.Member.leaf().VerifyHostname("db.example.com") != nil {
		t.Errorf("%d steps to %v", h.steps, h.Mount.Member.leaf().DNSNames)
	}
}

// theirs is a Secret of the user's whose certificate ends at that time.
func theirs(issuer *Authority, host string, end time.Time) map[string][]byte {
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: start.Add(-time.Hour), NotAfter: end}
	return signed(issuer, template, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
}

func signed(issuer *Authority, template *x509.Certificate, key crypto.Signer) map[string][]byte {
	pair := must(encodePair(key, must(x509.CreateCertificate(rand.Reader, template, issuer.signer.Leaf, key.Public(), issuer.signer.PrivateKey))))
	return map[string][]byte{names.KeyCert: pair.Cert, names.KeyKey: pair.Key, names.KeyCACert: issuer.Cert}
}

func wishFor(issuer *Authority, end time.Time) Wish {
	wish := plain
	wish.Custom = must(ParseCustom(theirs(issuer, Host(shop), end), Host(shop), start))
	return wish
}

func TestTheUsersCertificateComesAndGoes(t *testing.T) {
	issuer, other, end := must(NewAuthority("theirs", start)), must(NewAuthority("other", start)), start.Add(24*time.Hour)
	h := born(t, plain)
	own := h.Mount
	for _, wish := range []Wish{wishFor(issuer, end), wishFor(other, end)} {
		if h.run(wish, Overlap-time.Second); h.Mount.Server.Equal(wish.Custom.Pair) {
			t.Error("it was shown before its authority had spread")
		}
		if h.run(wish, time.Hour); !h.Mount.Shown(h.now).Equal(wish.Custom.Pair) || !bytes.Equal(h.Mount.Clients, wish.Custom.Authorities) {
			t.Error("it is not the only one")
		}
		if !bytes.Equal(h.Mount.Authorities, own.Authorities) {
			t.Error("their authority may vouch for a member")
		}
	}
	renewed := wishFor(other, end)
	if h.step(renewed); !h.Mount.Server.Equal(renewed.Custom.Pair) {
		t.Error("a renewal under the same authority waited")
	}

	gone := plain
	gone.Awaited = true
	if h.run(gone, time.Hour); !h.Mount.Server.Equal(renewed.Custom.Pair) {
		t.Error("it went with its Secret")
	}
	if !h.Mount.Shown(end).Equal(own.Member) {
		t.Error("without sync, it is shown after its end")
	}
	if h.run(gone, 48*time.Hour); !maps.EqualFunc(h.Mount.Data(), own.Data(), bytes.Equal) {
		t.Error("pgkeel's did not come back")
	}
}

func TestANewLeaderCutsNoOverlapShort(t *testing.T) {
	h, wish := born(t, plain), wishFor(must(NewAuthority("theirs", start)), start.Add(Notice))
	h.restarts = true
	if h.run(wish, time.Hour); h.Mount.Server.Cert != nil {
		t.Error("it did not wait")
	}
}

func TestANewClusterShowsTheUsersAtOnce(t *testing.T) {
	wish := wishFor(must(NewAuthority("theirs", start)), start.Add(Notice))
	if h := born(t, wish); !h.Mount.Shown(start).Equal(wish.Custom.Pair) {
		t.Error("it does not")
	}
}

func TestWhatWouldBreakPostgreSQLIsRefused(t *testing.T) {
	issuer, end := must(NewAuthority("theirs", start)), start.Add(Notice)
	good := theirs(issuer, Host(shop), end)
	with := func(key string, value []byte) map[string][]byte {
		data := maps.Clone(good)
		data[key] = value
		return data
	}
	template := func(from time.Time) *x509.Certificate {
		return &x509.Certificate{Subject: pkix.Name{CommonName: "shop"}, DNSNames: []string{Host(shop)}, NotBefore: from, NotAfter: end}
	}
	_, edwards, _ := ed25519.GenerateKey(nil)
	for _, c := range []struct {
		want string
		data map[string][]byte
	}{
		{"has no ca.crt", with(names.KeyCACert, nil)},
		{"larger than", with(names.KeyCACert, make([]byte, maxFile+1))},
		{"unencrypted key", with(names.KeyKey, issuer.Key)},
		{"no valid root", with(names.KeyCACert, must(NewAuthority("other", start)).Cert)},
		{"no valid root", with(names.KeyCACert, good[names.KeyCert])},
		{"lacks the DNS name shop-rw.prod.svc", theirs(issuer, "cart-rw.prod.svc", end)},
		{"expired at", theirs(issuer, Host(shop), start.Add(-time.Minute))},
		{"expires at", theirs(issuer, Host(shop), start.Add(time.Minute))},
		{"not valid before", signed(issuer, template(start.Add(time.Minute)), edwards)},
		{"must be RSA", signed(issuer, template(start), edwards)},
		{"must be RSA", signed(issuer, template(start), must(rsa.GenerateKey(rand.Reader, 1024)))},
	} {
		if _, err := ParseCustom(c.data, Host(shop), start); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}

	saved := map[string][]byte{}
	for key, value := range good {
		saved[key] = []byte("\ufeff" + strings.ReplaceAll(string(value), "\n", "\r\n") + "# a note\r\n")
	}
	if got, clean := must(ParseCustom(saved, Host(shop), start)), must(ParseCustom(good, Host(shop), start)); !got.Equal(clean.Pair) || !bytes.Equal(got.Authorities, clean.Authorities) {
		t.Error("files from Windows give another result")
	}
}
