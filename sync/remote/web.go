package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"sync"
	"time"
)

// renewAhead is how long before its end a token is replaced. It is more than any call takes.
const renewAhead = 5 * time.Minute

// web is what outlasts a call over HTTP: open connections and a GitHub App's token. Each is kept with what it
// was made from, and so is replaced when that is rotated.
type web struct {
	mu        sync.Mutex
	authority string
	http      *http.Client
	app       githubApp
	issued    installationToken
}

func (w *web) client(authority string) (*http.Client, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.http != nil && w.authority == authority {
		return w.http, nil
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	// Without pings, every call would go to a connection that a firewall has silently dropped.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second}
	if authority != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM([]byte(authority)) {
			return nil, errors.New("holds no certificate in PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	w.authority, w.http = authority, &http.Client{Transport: transport}
	return w.http, nil
}

func (w *web) token(ctx context.Context, client *http.Client, app githubApp) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.app != app || time.Until(w.issued.Expires) < renewAhead {
		issued, err := app.requestToken(ctx, client)
		if err != nil {
			return "", err
		}
		w.app, w.issued = app, issued
	}
	return w.issued.Token, nil
}

// forgetToken is for when the server has turned the token down: it may have been revoked.
func (w *web) forgetToken() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.issued = installationToken{}
}
