// Package webhook owns the endpoint at which Git hosts announce a push. A request is only ever a reason to poll:
// its body is hashed, never parsed or kept, so a replayed one does no harm.
package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/pgkeel/pgkeel/sync/secret"
)

// Key is the key of the Git Secret that holds what the host signs with.
const Key = "webhookSecret"

const (
	// maxBody is the most that GitHub sends.
	maxBody = 25 << 20
	// perSecond and burst bound the requests that are looked at.
	perSecond, burst = 20, 100
	timeout          = 10 * time.Second
	// relayedHeader marks a request from the other replica, which is not passed on again.
	relayedHeader = "X-Pgkeel-Relayed"
)

// Receiver takes the webhooks of one replica.
type Receiver struct {
	Secret secret.Dir
	// Poll is called for each genuine request, and must not block.
	Poll func()
	// Leader is the address of the replica that leads, or "" if that is this one or none.
	Leader func() string
	Log    *slog.Logger
}

// Serve answers until ctx ends.
func (r Receiver) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: r.handler(rate.NewLimiter(perSecond, burst)), ReadTimeout: timeout, MaxHeaderBytes: 16 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (r Receiver) handler(limiter *rate.Limiter) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		code, text := http.StatusTooManyRequests, "too many requests; the next poll will find the push"
		if limiter.Allow() {
			code, text = r.receive(request, http.MaxBytesReader(w, request.Body, maxBody))
		}
		http.Error(w, text, code)
	}
}

func (r Receiver) receive(request *http.Request, body io.Reader) (code int, text string) {
	if request.Method != http.MethodPost {
		return http.StatusMethodNotAllowed, "a webhook is a POST"
	}
	key, err := r.Secret.Read(Key)
	if err != nil || key == "" {
		return http.StatusServiceUnavailable, "the Git Secret has no readable key " + Key
	}
	switch ok, err := genuine(key, request.Header, body); {
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d MiB", maxBody>>20)
	case err != nil || !ok:
		return http.StatusUnauthorized, "the signature is missing or wrong"
	}
	r.Poll()
	if leader := r.Leader(); leader != "" && request.Header.Get(relayedHeader) == "" {
		// Hosts switch off a webhook that fails, and a new leader polls anyway.
		if err := relay(request.Context(), leader, key); err != nil {
			r.Log.Warn("cannot pass a webhook on to the leader", "error", err)
		}
	}
	return http.StatusAccepted, "accepted"
}

// hexHeaders hold the HMAC-SHA256 of the body: from GitHub, Gitea and Bitbucket. The first that is set counts,
// because GitHub puts a SHA-1 into the last.
var hexHeaders = []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Hub-Signature"}

func genuine(key string, header http.Header, body io.Reader) (bool, error) {
	for _, name := range hexHeaders {
		if claimed := header.Get(name); claimed != "" {
			sum, err := digest([]byte(key), body)
			return equal(strings.TrimPrefix(claimed, "sha256="), hex.EncodeToString(sum)), err
		}
	}
	// GitLab signs in the manner of Standard Webhooks if it has a signing token, and else sends its secret token.
	if encoded, signing := strings.CutPrefix(key, "whsec_"); signing {
		raw, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(raw) == 0 {
			return false, err
		}
		prefix := header.Get("Webhook-Id") + "." + header.Get("Webhook-Timestamp") + "."
		sum, err := digest(raw, io.MultiReader(strings.NewReader(prefix), body))
		return slices.ContainsFunc(strings.Fields(header.Get("Webhook-Signature")), func(claimed string) bool {
			return equal(claimed, "v1,"+base64.StdEncoding.EncodeToString(sum))
		}), err
	}
	return equal(header.Get("X-Gitlab-Token"), key), nil
}

func digest(key []byte, body io.Reader) ([]byte, error) {
	mac := hmac.New(sha256.New, key)
	_, err := io.Copy(mac, body)
	return mac.Sum(nil), err
}

func equal(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

// direct takes no proxy from the environment: that is for the Git host.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Second}

func relay(ctx context.Context, address, key string) error {
	return send(ctx, address, key, http.Header{relayedHeader: {"true"}})
}

// Send announces a push to the Receiver at an address, as GitHub would.
func Send(ctx context.Context, address, key string) error {
	return send(ctx, address, key, http.Header{})
}

func send(ctx context.Context, address, key string, header http.Header) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address, nil)
	if err != nil {
		return err
	}
	sum, _ := digest([]byte(key), http.NoBody) // which cannot fail to be read
	header.Set(hexHeaders[0], "sha256="+hex.EncodeToString(sum))
	request.Header = header
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}
	return nil
}
