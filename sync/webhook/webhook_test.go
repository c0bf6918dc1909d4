package webhook

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	"github.com/pgkeel/pgkeel/sync/secret"
)

// The example in GitHub's manual.
const (
	key  = "It's a Secret to Everybody"
	body = "Hello, World!"
	sum  = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
)

type headers map[string]string

type replica struct {
	*httptest.Server
	t      *testing.T
	secret secret.Dir
	polls  atomic.Int32
	leader atomic.Value
}

func start(t *testing.T, limiter *rate.Limiter) *replica {
	r := &replica{t: t, secret: secret.Dir(t.TempDir())}
	r.leader.Store("")
	r.rotate(key)
	r.Server = httptest.NewServer(Receiver{
		Secret: r.secret, Poll: func() { r.polls.Add(1) }, Leader: func() string { return r.leader.Load().(string) }, Log: slog.New(slog.DiscardHandler),
	}.handler(limiter))
	t.Cleanup(r.Close)
	return r
}

func unlimited() *rate.Limiter { return rate.NewLimiter(rate.Inf, 0) }

func (r *replica) rotate(key string) {
	if err := os.WriteFile(r.secret.Path(Key), []byte(key+"\n"), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// want checks the answer, and that there was a poll only if the request was accepted.
func (r *replica) want(code int, header headers, body string) {
	r.t.Helper()
	request, err := http.NewRequest(http.MethodPost, r.URL, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := r.Client().Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	if polled := r.polls.Swap(0) > 0; response.StatusCode != code || polled != (code == http.StatusAccepted) {
		r.t.Errorf("%v: got %s, want %d; polled: %t", header, response.Status, code, polled)
	}
}

var github = headers{"X-Hub-Signature-256": "sha256=" + sum, "X-Hub-Signature": "sha1=01dc10d0c83e72ed246219cdd91669667fe2ca59"}

func TestEachHostsSignature(t *testing.T) {
	r := start(t, unlimited())
	gitea, bitbucket, gitlab := headers{"X-Gitea-Signature": sum}, headers{"X-Hub-Signature": "sha256=" + sum}, headers{"X-Gitlab-Token": key}
	for _, host := range []headers{github, gitea, bitbucket, gitlab} {
		r.rotate(key)
		r.want(http.StatusAccepted, host, body)
		r.rotate("another")
		r.want(http.StatusUnauthorized, host, body)
	}
	r.rotate(key)
	r.want(http.StatusUnauthorized, github, body+" ")
	r.want(http.StatusUnauthorized, nil, body)
	r.rotate("")
	r.want(http.StatusServiceUnavailable, headers{"X-Gitlab-Token": ""}, body)

	// The example of Standard Webhooks.
	r.rotate("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	signed := headers{
		"webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp": "1614265330",
		"webhook-signature": "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
	}
	r.want(http.StatusAccepted, signed, `{"test": 2432232314}`)
	r.want(http.StatusUnauthorized, signed, `{"test": 2432232315}`)
}

func TestBodyAndRateAreBounded(t *testing.T) {
	r := start(t, rate.NewLimiter(0, 3))
	r.want(http.StatusUnauthorized, github, strings.Repeat("a", maxBody))
	r.want(http.StatusRequestEntityTooLarge, github, strings.Repeat("a", maxBody+1))
	r.want(http.StatusAccepted, github, body)
	r.want(http.StatusTooManyRequests, github, body)
}

func TestAWebhookIsPassedOnOnce(t *testing.T) {
	a, b := start(t, unlimited()), start(t, unlimited())
	// During a handover each may think that the other leads.
	a.leader.Store(b.Listener.Addr().String())
	b.leader.Store(a.Listener.Addr().String())
	a.want(http.StatusUnauthorized, github, "wrong")
	a.want(http.StatusAccepted, github, body)
	if b.polls.Load() != 1 {
		t.Errorf("the leader polled %d times", b.polls.Load())
	}
	b.Close()
	a.want(http.StatusAccepted, github, body)
}
