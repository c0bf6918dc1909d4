package objects

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// Credentials are a cluster's generated secrets. The zero value has none yet.
type Credentials struct {
	authority pki.Pair
	// member is the instances' certificate, and issuer that of the authority which signed it.
	member   pki.Pair
	issuer   []byte
	password string
}

// Keep takes over what is usable of the Secrets that exist. Any may be nil.
func (c *Credentials) Keep(authority, member, app *corev1.Secret) {
	if pair, ok := pairIn(authority, names.KeyCACert, names.KeyCAKey, c.authority); ok {
		c.authority = pair
	}
	if pair, ok := pairIn(member, names.KeyCert, names.KeyKey, c.member); ok {
		c.member, c.issuer = pair, member.Data[names.KeyCACert]
	}
	if app != nil && len(app.Data[names.KeyPassword]) > 0 {
		c.password = string(app.Data[names.KeyPassword])
	}
}

// pairIn finds a working pair other than the known one.
func pairIn(secret *corev1.Secret, certKey, keyKey string, known pki.Pair) (pki.Pair, bool) {
	if secret == nil {
		return pki.Pair{}, false
	}
	pair := pki.Pair{Cert: secret.Data[certKey], Key: secret.Data[keyKey]}
	if bytes.Equal(pair.Cert, known.Cert) {
		return pair, false
	}
	_, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return pair, err == nil
}

// Complete generates whatever is still missing.
func (c *Credentials) Complete(id names.Cluster, now time.Time) error {
	if c.password == "" {
		c.password = rand.Text()
	}
	if c.authority.Cert == nil {
		authority, err := pki.NewAuthority("pgkeel "+id.Name, now)
		if err != nil {
			return err
		}
		c.authority = authority.Pair
	}
	if bytes.Equal(c.issuer, c.authority.Cert) {
		return nil
	}
	authority, err := pki.ParseAuthority(c.authority)
	if err != nil {
		return err
	}
	member, err := authority.Issue(names.MemberIdentity, dnsNames(id), now)
	if err == nil {
		c.member, c.issuer = member, c.authority.Cert
	}
	return err
}

func dnsNames(id names.Cluster) []string {
	var all []string
	for _, service := range []string{id.ReadWrite(), id.ReadOnly(), id.Read(), id.Headless(), "*." + id.Headless()} {
		qualified := service + "." + id.Namespace
		all = append(all, service, qualified, qualified+".svc", qualified+".svc.cluster.local")
	}
	return all
}

// Secrets are the authority's, the instances' and the application's, in that order.
func (c Cluster) Secrets(with Credentials) []*corev1.Secret {
	host, port := c.ReadWrite()+"."+c.Namespace+".svc", strconv.Itoa(names.PostgresPort)
	address := net.JoinHostPort(host, port)
	uri := url.URL{Scheme: "postgresql", User: url.UserPassword(names.App, with.password), Host: address, Path: names.App, RawQuery: "sslmode=require"}
	jdbc := url.Values{"user": {names.App}, "password": {with.password}, "sslmode": {"require"}}
	return []*corev1.Secret{
		c.secret(c.CASecret(), map[string][]byte{names.KeyCACert: with.authority.Cert, names.KeyCAKey: with.authority.Key}),
		c.secret(c.TLSSecret(), map[string][]byte{
			names.KeyCACert: with.authority.Cert, names.KeyCert: with.member.Cert, names.KeyKey: with.member.Key,
		}),
		c.secret(c.AppSecret(), map[string][]byte{
			"username":        []byte(names.App),
			"user":            []byte(names.App),
			names.KeyPassword: []byte(with.password),
			"dbname":          []byte(names.App),
			"host":            []byte(host),
			"port":            []byte(port),
			"uri":             []byte(uri.String()),
			"jdbc-uri":        fmt.Appendf(nil, "jdbc:postgresql://%s/%s?%s", address, names.App, jdbc.Encode()),
			names.KeyCACert:   with.authority.Cert,
		}),
	}
}

func (c Cluster) secret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: meta(c.Cluster, name),
		Data:       data,
	}
}
