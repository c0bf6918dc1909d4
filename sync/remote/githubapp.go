package remote

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"golang.org/x/crypto/ssh"
)

// githubApp is an installation of a GitHub App, which trades its key for tokens that last an hour.
type githubApp struct{ id, installation, key, api string }

type installationToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires_at"`
	// Message is set in place of the others when the request is refused.
	Message string `json:"message"`
}

// githubAPI is where the host of a repository has its API.
func githubAPI(repository transport.Endpoint) string {
	if repository.Host == "github.com" || strings.HasSuffix(repository.Host, ".ghe.com") {
		return "https://api." + repository.Host
	}
	server := transport.Endpoint{Protocol: repository.Protocol, Host: repository.Host, Port: repository.Port, Path: "/api/v3"}
	return server.String()
}

func (a githubApp) requestToken(ctx context.Context, client *http.Client) (issued installationToken, err error) {
	if a.id == "" || a.installation == "" || a.key == "" {
		return issued, fmt.Errorf("a GitHub App needs the keys %s, %s and %s in the Git Secret", keyAppID, keyInstallation, keyAppKey)
	}
	jwt, err := a.jwt(time.Now())
	if err != nil {
		return issued, inSecret(keyAppKey, err)
	}
	address := strings.TrimSuffix(a.api, "/") + "/app/installations/" + url.PathEscape(a.installation) + "/access_tokens"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return issued, inSecret(keyAppURL, err)
	}
	request.Header.Set("Accept", "application/vnd.github+json")
	request.Header.Set("Authorization", "Bearer "+jwt)
	response, err := client.Do(request)
	if err != nil {
		return issued, fmt.Errorf("asking for the GitHub App's token: %w", err)
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&issued) != nil || issued.Token == "" {
		return issued, fmt.Errorf("GitHub gave the App no token: %s %s", response.Status, issued.Message)
	}
	return issued, nil
}

// jwt proves that the App has its key. GitHub allows ten minutes, and one at each end is left for wrong clocks.
func (a githubApp) jwt(now time.Time) (string, error) {
	parsed, err := ssh.ParseRawPrivateKey([]byte(a.key))
	if err != nil {
		return "", err
	}
	key, ok := parsed.(*rsa.PrivateKey)
	if !ok {
		return "", errors.New("is not an RSA key")
	}
	claims, err := json.Marshal(map[string]any{"iss": a.id, "iat": now.Add(-time.Minute).Unix(), "exp": now.Add(9 * time.Minute).Unix()})
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"RS256","typ":"JWT"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	return signed + "." + encode(signature), err
}
