package objects

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/connection"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

const (
	keyUsername = "username"
	// annotationName repeats a connection Secret's name, so that a copy of one is not taken for pgkeel's.
	annotationName = "pgkeel.dev/secret"
)

// Secrets are those of a new cluster: the private ones, the pooler's, and each role's that is not the user's own.
func (c Cluster) Secrets(with Credentials) []*corev1.Secret {
	all, roles := c.PrivateSecrets(with), c.Connections()
	if pooler := c.SecretForPooler(with); pooler != nil {
		all = append(all, pooler)
	}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		all = append(all, c.connection(name, roles[name], with))
	}
	return all
}

// PrivateSecrets are the authority's, the instances' and the keyring, in the order in which they must be written.
func (c Cluster) PrivateSecrets(with Credentials) []*corev1.Secret {
	ring, _ := json.Marshal(with.ring) // plain data
	return []*corev1.Secret{
		c.secret(c.CASecret(), with.certificates.Authorities.Data()),
		c.secret(c.TLSSecret(), with.certificates.Mount.Data()),
		c.secret(c.Keyring(), map[string][]byte{names.KeyRing: ring}),
	}
}

// SecretForPooler is all that PgBouncer's pods may know. It is nil without a pooler.
func (c Cluster) SecretForPooler(with Credentials) *corev1.Secret {
	if c.Spec.Pooler == nil {
		return nil
	}
	data := with.certificates.PoolerMount().Data()
	data[names.KeyPassword] = []byte(with.ring.Passwords[names.PoolerRole])
	return c.secret(c.PoolerSecret(), data)
}

// Connections gives the role of each connection Secret that pgkeel is to make. A Secret that the user brings for
// a role's password stays theirs, also if it has that name.
func (c Cluster) Connections() map[string]string {
	roles := map[string]string{}
	for role, login := range c.Spec.Logins() {
		if name := connection.Secret(c.Cluster, role, login); login.Password == nil || login.Password.Secret != name {
			roles[name] = role
		}
	}
	return roles
}

// ConnectionSecrets are those to write and those to delete. One that exists under a name which the spec no longer
// gives may still be in use, so it goes on following its role, and outlasts the role's entry.
func (c Cluster) ConnectionSecrets(with Credentials, found Found) (write, remove []*corev1.Secret) {
	roles := c.Connections()
	for name, secret := range found.Own {
		if role := RoleOf(c.Cluster, secret); role != "" && roles[name] == "" {
			roles[name] = role
		}
	}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		role, live := roles[name], found.Own[name]
		switch {
		case found.Taken[name]:
		case with.ring.Passwords[role] != "" && role != names.PoolerRole:
			write = append(write, c.connection(name, role, with))
		case live == nil:
		case c.Spec.Roles[role].Drop || c.Spec.Roles[role].NoLogin || role == inside.Superuser && c.Spec.Superuser == nil:
			remove = append(remove, live)
		default:
			data := maps.Clone(live.Data)
			data[names.KeyCACert] = with.certificates.Mount.Clients
			write = append(write, c.decorate(c.secret(name, data)))
		}
	}
	return write, remove
}

// RoleOf is the role that one of the cluster's connection Secrets is for. It is empty for any other Secret, and for nil.
func RoleOf(id names.Cluster, secret *corev1.Secret) string {
	if secret == nil || secret.Name != id.AppSecret() && secret.Name != secret.Annotations[annotationName] {
		return ""
	}
	return string(secret.Data[keyUsername])
}

func (c Cluster) connection(name, role string, with Credentials) *corev1.Secret {
	password, database := with.ring.Passwords[role], connection.Database(c.Spec.Contents, role)
	port := strconv.Itoa(names.PostgresPort)
	data := map[string][]byte{
		keyUsername:       []byte(role),
		"user":            []byte(role),
		names.KeyPassword: []byte(password),
		"dbname":          []byte(database),
		"port":            []byte(port),
		names.KeyCACert:   with.certificates.Mount.Clients,
	}
	reach := func(prefix, host string) {
		address, path := net.JoinHostPort(host, port), url.PathEscape(database)
		jdbc := url.Values{"user": {role}, "password": {password}, "sslmode": {"require"}}
		data[prefix+"host"] = []byte(host)
		data[prefix+"uri"] = fmt.Appendf(nil, "postgresql://%s@%s/%s?sslmode=require", url.UserPassword(role, password), address, path)
		data[prefix+"jdbc-uri"] = fmt.Appendf(nil, "jdbc:postgresql://%s/%s?%s", address, url.QueryEscape(database), jdbc.Encode())
	}
	reach("", pki.Host(c.Cluster))
	if c.Spec.Pooler != nil && role != inside.Superuser && !c.Spec.Roles[role].Superuser { // the pooler admits no superuser
		reach("pooler-", c.Pooler()+"."+c.Namespace+".svc")
	}
	return c.decorate(c.secret(name, data))
}

// decorate marks a connection Secret, and adds the user's labels and annotations under pgkeel's.
func (c Cluster) decorate(secret *corev1.Secret) *corev1.Secret {
	if secret.Name != c.AppSecret() {
		secret.Annotations[annotationName] = secret.Name
	}
	secret.Labels, secret.Annotations = over(c.Spec.SecretLabels, secret.Labels), over(c.Spec.SecretAnnotations, secret.Annotations)
	return secret
}

func (c Cluster) secret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: meta(c.Cluster, name),
		Data:       data,
	}
}
