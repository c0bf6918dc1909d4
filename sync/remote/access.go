package remote

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/http"
)

// The keys of the Git Secret that concern the server.
const (
	keyUsername     = "username"
	keyPassword     = "password"
	keyToken        = "token"
	keyBearer       = "bearerToken"
	keyAuthority    = "ca.crt"
	keyIdentity     = "identity"
	keyKnownHosts   = "known_hosts"
	keyAppID        = "githubAppID"
	keyInstallation = "githubAppInstallationID"
	keyAppKey       = "githubAppPrivateKey"
	keyAppURL       = "githubAppBaseURL"
)

// tokenUser goes with a token. GitHub asks for this name, and most hosts take any.
const tokenUser = "x-access-token"

// access is how one call reaches the server.
type access struct {
	transport transport.Transport
	endpoint  transport.Endpoint
	auth      transport.AuthMethod
}

func (c *call) authorize() error {
	r := c.remote
	keys, err := r.credentials.ReadAll(keyUsername, keyPassword, keyToken, keyBearer, keyAuthority,
		keyIdentity, keyKnownHosts, keyAppID, keyInstallation, keyAppKey, keyAppURL)
	if err != nil {
		return err
	}
	for _, key := range []string{keyPassword, keyToken, keyBearer} {
		r.conceal(key, keys[key])
	}
	if c.endpoint = r.endpoint; c.endpoint.Protocol == "ssh" {
		return c.overSSH(keys)
	}
	return c.overHTTP(keys)
}

func (c *call) overHTTP(keys map[string]string) error {
	r := c.remote
	client, err := r.web.client(keys[keyAuthority])
	if err != nil {
		return inSecret(keyAuthority, err)
	}
	c.transport = http.NewClient(client)
	app := githubApp{id: keys[keyAppID], installation: keys[keyInstallation], key: keys[keyAppKey], api: keys[keyAppURL]}
	switch password := cmp.Or(keys[keyPassword], keys[keyToken]); {
	case app != githubApp{}:
		app.api = cmp.Or(app.api, githubAPI(r.endpoint))
		token, err := r.web.token(c.ctx, client, app)
		r.conceal(keyAppKey, token)
		c.auth = &http.BasicAuth{Username: tokenUser, Password: token}
		return err
	case password != "":
		c.auth = &http.BasicAuth{Username: cmp.Or(keys[keyUsername], r.endpoint.User, tokenUser), Password: password}
	case keys[keyBearer] != "":
		c.auth = &http.TokenAuth{Token: keys[keyBearer]}
	}
	return nil
}

func inSecret(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s in the Git Secret: %w", key, err)
}

func (r *Remote) conceal(key, value string) {
	type place struct {
		*Remote
		key string
	}
	// Anything shorter would be found inside ordinary words.
	if len(value) >= 6 {
		r.secrets.Store(place{r, key}, value)
	}
}

// Scrub takes credentials out of text that is to be logged or committed.
func (r *Remote) Scrub(text string) string {
	if text == "" {
		return ""
	}
	for _, secret := range r.secrets.Range {
		text = strings.ReplaceAll(text, secret.(string), "***")
	}
	return assignedSecret.ReplaceAllString(urlUser.ReplaceAllString(text, "://***@"), "$1***")
}

var (
	urlUser        = regexp.MustCompile(`://[^/\s]+@`)
	assignedSecret = regexp.MustCompile(`(?i)((?:password|token|secret)=)('[^']*'|"[^"]*"|[^\s&]+)`)
)
