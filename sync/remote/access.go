package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/net/proxy"
)

// The keys of the Git Secret.
const (
	keyUsername   = "username"
	keyPassword   = "password"
	keyToken      = "token"
	keyBearer     = "bearerToken"
	keyAuthority  = "ca.crt"
	keyIdentity   = "identity"
	keyKnownHosts = "known_hosts"
)

// access is how one request reaches the server.
type access struct {
	auth      transport.AuthMethod
	authority []byte
	dialer    transport.ProxyOptions
}

func (r *Remote) access(timeout time.Duration) (access, error) {
	keys, err := r.readKeys()
	if err != nil {
		return access{}, err
	}
	r.secrets.Store(&[]string{r.endpoint.Password, keys[keyPassword], keys[keyToken], keys[keyBearer]})
	if r.endpoint.Protocol == "ssh" {
		return r.overSSH(keys, timeout)
	}
	a := access{authority: []byte(keys[keyAuthority])}
	if password := cmp.Or(keys[keyPassword], keys[keyToken]); password != "" {
		// Hosts that take a token as the password want some user name, and most do not care which.
		a.auth = &http.BasicAuth{Username: cmp.Or(keys[keyUsername], r.endpoint.User, "x-access-token"), Password: password}
	} else if keys[keyBearer] != "" {
		a.auth = &http.TokenAuth{Token: keys[keyBearer]}
	}
	return a, nil
}

func (r *Remote) readKeys() (map[string]string, error) {
	keys := map[string]string{}
	if r.credentials == "" {
		return keys, nil
	}
	for _, key := range []string{keyUsername, keyPassword, keyToken, keyBearer, keyAuthority, keyIdentity, keyKnownHosts} {
		value, err := os.ReadFile(filepath.Join(r.credentials, key))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		keys[key] = strings.TrimSpace(string(value))
	}
	return keys, nil
}

func (r *Remote) overSSH(keys map[string]string, timeout time.Duration) (access, error) {
	if keys[keyIdentity] == "" || keys[keyKnownHosts] == "" {
		return access{}, fmt.Errorf("SSH needs the keys %s and %s in the Git Secret", keyIdentity, keyKnownHosts)
	}
	auth, err := ssh.NewPublicKeys(cmp.Or(r.endpoint.User, "git"), []byte(keys[keyIdentity]), keys[keyPassword])
	if err != nil {
		return access{}, fmt.Errorf("%s in the Git Secret: %w", keyIdentity, err)
	}
	hosts, err := ssh.NewKnownHostsDb(filepath.Join(r.credentials, keyKnownHosts))
	if err != nil {
		return access{}, fmt.Errorf("%s in the Git Secret: %w", keyKnownHosts, err)
	}
	// Without the algorithms, the server may offer a key of a type that known_hosts does not list.
	address := net.JoinHostPort(strings.Trim(r.endpoint.Host, "[]"), strconv.Itoa(cmp.Or(r.endpoint.Port, ssh.DefaultPort)))
	auth.HostKeyCallback, auth.HostKeyAlgorithms = hosts.HostKeyCallback(), hosts.HostKeyAlgorithms(address)
	return access{auth: auth, dialer: transport.ProxyOptions{URL: deadlineScheme + "://" + timeout.String()}}, nil
}

// go-git's SSH transport ignores contexts, so a silent server would hold it for ever. Its proxy hook is the one
// way to get at the connection, and deadlineScheme names a "proxy" that dials directly and sets a deadline.
const deadlineScheme = "deadline"

func init() {
	proxy.RegisterDialerType(deadlineScheme, func(u *url.URL, _ proxy.Dialer) (proxy.Dialer, error) {
		timeout, err := time.ParseDuration(u.Host)
		return deadlineDialer(timeout), err
	})
}

type deadlineDialer time.Duration

func (d deadlineDialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

func (d deadlineDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Deadline: time.Now().Add(time.Duration(d))}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(dialer.Deadline)
}

// Scrub takes credentials out of text that is to be logged or committed.
func (r *Remote) Scrub(text string) string {
	for _, secret := range *r.secrets.Load() {
		// Anything shorter would be found inside ordinary words.
		if len(secret) >= 6 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return assignedSecret.ReplaceAllString(urlUser.ReplaceAllString(text, "://***@"), "$1***")
}

var (
	urlUser        = regexp.MustCompile(`://[^/\s]+@`)
	assignedSecret = regexp.MustCompile(`(?i)((?:password|token|secret)=)('[^']*'|"[^"]*"|[^\s&]+)`)
)
