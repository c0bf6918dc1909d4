package remote

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/sync/gittest"
)

// enterprise is a repository behind a mock of GitHub's token endpoint, which applies GitHub's documented rules.
type enterprise struct {
	*gittest.Repository
	key *rsa.PublicKey

	mu       sync.Mutex
	lifetime time.Duration
	token    string
	issued   int
}

func (e *enterprise) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch user, password, _ := r.BasicAuth(); {
	case user == "x-access-token" && password == e.token:
		e.Repository.ServeHTTP(w, r)
	case r.Method != http.MethodPost || r.URL.Path != "/api/v3/app/installations/42/access_tokens":
		w.WriteHeader(http.StatusUnauthorized)
	case !e.accepts(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")):
		http.Error(w, `{"message": "A JSON web token could not be decoded"}`, http.StatusUnauthorized)
	default:
		e.token, e.issued = "ghs_"+rand.Text(), e.issued+1
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"token": %q, "expires_at": %q}`, e.token, time.Now().Add(e.lifetime).UTC().Format(time.RFC3339))
	}
}

func (e *enterprise) accepts(jwt string) bool {
	parts := strings.Split(jwt, ".")
	decode := func(i int) []byte { return must(base64.RawURLEncoding.DecodeString(parts[i])) }
	var fields struct {
		Alg, Iss string
		Iat, Exp int64
	}
	digest, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Now().Unix()
	return json.Unmarshal(decode(0), &fields) == nil && json.Unmarshal(decode(1), &fields) == nil &&
		fields.Alg == "RS256" && fields.Iss == "7" && fields.Iat < now && fields.Exp > now && fields.Exp <= now+600 &&
		rsa.VerifyPKCS1v15(e.key, crypto.SHA256, digest[:], decode(2)) == nil
}

func (e *enterprise) with(do func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	do()
}

func TestAGitHubAppGetsAndRenewsItsToken(t *testing.T) {
	t.Parallel()
	key := must(rsa.GenerateKey(nil, 2048))
	encode := func(key *rsa.PrivateKey) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	}
	github := &enterprise{Repository: gittest.New(t), key: &key.PublicKey, lifetime: time.Hour}
	server := httptest.NewTLSServer(github)
	defer server.Close()
	r := must(New(server.URL+"/fleet.git", t.TempDir()))
	writeKey(t, r, keyAuthority, certificate(server))
	writeKey(t, r, keyAppID, "7")
	for _, step := range []struct{ key, value, failure string }{
		{keyInstallation, "42", "needs the keys"},
		{keyAppKey, "not a key", "githubAppPrivateKey in the Git Secret"},
		{keyAppKey, encode(must(rsa.GenerateKey(nil, 2048))), "401 Unauthorized A JSON web token could not be decoded"},
		{keyAppKey, encode(key), ""},
	} {
		writeKey(t, r, step.key, step.value)
		wantError(t, "with "+step.key, roundTrip(t, r), step.failure)
	}
	github.with(func() {
		if github.issued != 1 || r.Scrub(github.token) != "***" {
			t.Errorf("%d tokens were issued, and the last scrubs to %q", github.issued, r.Scrub(github.token))
		}
		github.token, github.lifetime = "revoked", time.Minute
	})
	for _, failure := range []string{"authentication required", "", ""} {
		_, err := r.Heads(t.Context())
		wantError(t, "after a revocation", err, failure)
	}
	github.with(func() {
		if github.issued != 3 {
			t.Errorf("%d tokens were issued; one near its end must not be used again", github.issued)
		}
	})
}

func TestWhereGitHubHasItsAPI(t *testing.T) {
	for url, want := range map[string]string{
		"https://github.com/a/b.git":            "https://api.github.com",
		"https://example.ghe.com/a/b":           "https://api.example.ghe.com",
		"https://u:p@git.example.com:8443/a/b/": "https://git.example.com:8443/api/v3",
	} {
		if got := githubAPI(must(New(url, "")).endpoint); got != want {
			t.Errorf("%s: got %s", url, got)
		}
	}
}
