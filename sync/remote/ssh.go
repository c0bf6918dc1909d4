package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/net/proxy"
)

func (c *call) overSSH(keys map[string]string) error {
	if keys[keyIdentity] == "" || keys[keyKnownHosts] == "" {
		return fmt.Errorf("SSH needs the keys %s and %s in the Git Secret", keyIdentity, keyKnownHosts)
	}
	auth, err := ssh.NewPublicKeys(cmp.Or(c.endpoint.User, "git"), []byte(keys[keyIdentity]), keys[keyPassword])
	if err != nil {
		return inSecret(keyIdentity, err)
	}
	hosts, err := ssh.NewKnownHostsDb(c.remote.credentials.Path(keyKnownHosts))
	if err != nil {
		return inSecret(keyKnownHosts, err)
	}
	// Without the algorithms, the server may offer a key of a type that known_hosts does not list.
	address := net.JoinHostPort(strings.Trim(c.endpoint.Host, "[]"), strconv.Itoa(cmp.Or(c.endpoint.Port, ssh.DefaultPort)))
	auth.HostKeyCallback, auth.HostKeyAlgorithms = hosts.HostKeyCallback(), hosts.HostKeyAlgorithms(address)
	c.transport, c.auth, c.endpoint.Proxy = ssh.DefaultClient, auth, dialWithin(c.ctx)
	return nil
}

// go-git's SSH transport ignores contexts, so a silent server would hold it for ever. Its proxy hook is the one
// way to get at the connection, and takes only a URL. So the "proxy" context://NAME dials directly, and closes
// the connection when the context of that name ends.
const contextScheme = "context"

var dialers sync.Map

func init() {
	proxy.RegisterDialerType(contextScheme, func(u *url.URL, _ proxy.Dialer) (proxy.Dialer, error) {
		if dialer, ok := dialers.Load(u.Host); ok {
			return dialer.(proxy.Dialer), nil
		}
		return nil, errors.New("the call is over")
	})
}

func dialWithin(ctx context.Context) transport.ProxyOptions {
	name := rand.Text()
	dialers.Store(name, contextDialer{ctx})
	context.AfterFunc(ctx, func() { dialers.Delete(name) })
	return transport.ProxyOptions{URL: contextScheme + "://" + name}
}

type contextDialer struct{ ctx context.Context }

func (d contextDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(d.ctx, network, address)
	if err == nil {
		context.AfterFunc(d.ctx, func() { conn.Close() })
	}
	return conn, err
}

func (d contextDialer) DialContext(_ context.Context, network, address string) (net.Conn, error) {
	return d.Dial(network, address)
}
