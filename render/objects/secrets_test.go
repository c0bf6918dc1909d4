package objects

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// vault is a namespace's Secrets. Each look at it is a new leader's.
type vault struct {
	t           *testing.T
	own, theirs map[string]*corev1.Secret
	ring        keyring.Ring
	awaited     string
}

func newVault(t *testing.T) *vault {
	return &vault{t: t, own: map[string]*corev1.Secret{}, theirs: map[string]*corev1.Secret{}}
}

func (v *vault) put(name string, pairs ...string) *corev1.Secret {
	v.theirs[name] = &corev1.Secret{Data: map[string][]byte{}}
	for pair := range slices.Chunk(pairs, 2) {
		v.theirs[name].Data[pair[0]] = []byte(pair[1])
	}
	return v.theirs[name]
}

func (v *vault) look(spec string) {
	v.t.Helper()
	c := Cluster{Cluster: names.Cluster{Namespace: "prod", Name: "shop"}, Spec: api.Spec{}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &c.Spec); err != nil {
		v.t.Fatal(err)
	}
	found := Found{Own: maps.Clone(v.own), Named: func(name string) *corev1.Secret {
		if v.own[name] != nil {
			return v.own[name]
		}
		return v.theirs[name]
	}}
	credentials, err := c.Renew(Credentials{}, found, time.Now())
	if err != nil {
		v.t.Fatal(err)
	}
	write, remove := c.ConnectionSecrets(credentials, found)
	for _, secret := range slices.Concat(write, c.PrivateSecrets(credentials), []*corev1.Secret{c.SecretForPooler(credentials)}) {
		if secret != nil {
			v.own[secret.Name] = secret
		}
	}
	for _, secret := range remove {
		delete(v.own, secret.Name)
	}
	if v.ring, err = keyring.Parse(v.own[c.Keyring()].Data[names.KeyRing]); err != nil {
		v.t.Fatal(err)
	}
	v.awaited = strings.Join(credentials.Awaited, "\n")
}

func (v *vault) has(secrets string) {
	v.t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(v.own)), " "); strings.ReplaceAll(got, "shop-", "") != secrets {
		v.t.Errorf("there are %s, want %s", got, secrets)
	}
}

func (v *vault) awaits(text string) {
	v.t.Helper()
	if !strings.Contains(v.awaited, text) || text == "" && v.awaited != "" {
		v.t.Errorf("it awaits %q, want %q", v.awaited, text)
	}
}

func TestTheApplicationsSecret(t *testing.T) {
	v := newVault(t)
	v.look("")
	first := maps.Clone(v.own)
	if v.look(""); !reflect.DeepEqual(v.own, first) {
		t.Error("the Secrets changed")
	}
	v.own["shop-app"].Data[names.KeyPassword] = []byte("p@ss/word&")
	delete(v.own, "shop-keyring")
	v.look("")
	want := map[string]string{
		"username": "app", "user": "app", "password": "p@ss/word&", "dbname": "app", "host": "shop-rw.prod.svc", "port": "5432",
		"uri":      "postgresql://app:p%40ss%2Fword&@shop-rw.prod.svc:5432/app?sslmode=require",
		"jdbc-uri": "jdbc:postgresql://shop-rw.prod.svc:5432/app?password=p%40ss%2Fword%26&sslmode=require&user=app",
		"ca.crt":   string(v.own["shop-ca"].Data[names.KeyCACert]),
	}
	if got := v.own["shop-app"].Data; !maps.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) || v.ring.Passwords["app"] != "p@ss/word&" {
		t.Errorf("got %q", got)
	}
	delete(v.own, "shop-app")
	if v.look(""); string(v.own["shop-app"].Data[names.KeyPassword]) != "p@ss/word&" {
		t.Error("the password went with its Secret")
	}
}

func TestOddNamesAndPasswordsStayText(t *testing.T) {
	const password = " a:b@c/%'\"é\n"
	v := newVault(t)
	v.put("mine", "key", password)
	v.look(`databases: {"a/b ?": {owner: "x:y@"}}, roles: {"x:y@": {connectionSecret: odd, password: {secret: mine, key: key}}}`)
	uri, err := url.Parse(string(v.own["odd"].Data["uri"]))
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := uri.User.Password(); got != password || uri.User.Username() != "x:y@" || uri.Path != "/a/b ?" || v.ring.Passwords["x:y@"] != password {
		t.Errorf("the URI is %s", uri)
	}
}

func TestARolesSecretOverItsLife(t *testing.T) {
	v := newVault(t)
	const named = "roles: {clerk: {password: {secret: mine}}}"
	v.look(named)
	v.awaits(`the password of role "clerk" waits for Secret mine: it does not exist`)
	v.has("app ca keyring tls")
	for value, problem := range map[string]string{"": "is empty", "\xff": "not UTF-8", "a\x00": "not UTF-8", strings.Repeat("x", 1025): "longer than"} {
		v.put("mine", "password", value)
		v.look(named)
		v.awaits(problem)
	}
	v.put("mine", "password", "one")
	v.look(named)
	v.awaits("")
	delete(v.theirs, "mine")
	v.look(named)
	v.awaits("stays as it was")
	if v.look("roles: {clerk: {connectionSecret: shop-new}}"); v.ring.Passwords["clerk"] != "one" {
		t.Error("the password changed")
	}
	v.own["shop-new"].Data[names.KeyPassword] = []byte("two")
	if v.look("roles: {clerk: {connectionSecret: shop-new}}"); string(v.own["shop-clerk"].Data[names.KeyPassword]) != "two" {
		t.Error("the Secret of the earlier name was left behind")
	}
	v.look("superuser: {}")
	v.has("app ca clerk keyring new postgres tls")
	v.look("roles: {clerk: {drop: true}}")
	v.has("app ca keyring tls")
}

func TestACopyOfAConnectionSecretIsLeftAlone(t *testing.T) {
	v := newVault(t)
	v.look("roles: {clerk: {}}")
	copied := v.own["shop-clerk"].DeepCopy()
	copied.Name, copied.Data[names.KeyPassword], v.own["copy"] = "copy", []byte("mine"), copied
	for _, clerk := range []string{"{}", "{drop: true}"} {
		if v.look("roles: {clerk: " + clerk + ", guest: {password: {secret: copy}}}"); v.own["copy"] != copied || v.ring.Passwords["guest"] != "mine" {
			t.Errorf("it became %v", v.own["copy"])
		}
	}
}

func TestAPasswordSecretOfTheSameNameStaysTheUsers(t *testing.T) {
	v := newVault(t)
	const same = "roles: {app: {password: {secret: shop-app}}}"
	v.look(same)
	v.has("ca keyring tls")
	v.put("shop-app", "password", "old")
	v.look(same)
	v.has("ca keyring tls")
	delete(v.theirs, "shop-app")
	if v.look(""); string(v.own["shop-app"].Data[names.KeyPassword]) != "old" {
		t.Error("the password did not survive the hand-over")
	}
}

func TestPrivateSecretsCannotBeNamed(t *testing.T) {
	v := newVault(t)
	v.look("")
	for _, name := range []string{"cart-ca", "cart-tls", "cart-keyring", "cart-pooler-tls", "cart-app"} {
		v.put(name, "k", "private").Annotations = map[string]string{names.AnnotationOwner: "prod/cart"}
	}
	v.put("token", "k", "private").Type = corev1.SecretTypeServiceAccountToken
	for _, named := range []string{"shop-ca, key: ca.key", "shop-tls, key: tls.key", "shop-keyring, key: keyring.json",
		"cart-ca, key: k", "cart-tls, key: k", "cart-keyring, key: k", "cart-pooler-tls, key: k", "token, key: k"} {
		v.look("roles: {thief: {password: {secret: " + named + "}}}, backup: {url: 's3://b', ca: {secret: " + named + "}}")
		if v.ring.Passwords["thief"] != "" || v.ring.Backup != nil || strings.Contains(v.awaited, "no key") {
			t.Errorf("%s gave %+v", named, v.ring)
		}
	}
	if v.look("roles: {guest: {password: {secret: cart-app, key: k}}}"); v.ring.Passwords["guest"] == "" {
		t.Error("another cluster's connection Secret was refused")
	}
}

func TestStoresAndSources(t *testing.T) {
	v := newVault(t)
	v.put("keys", "AWS_ACCESS_KEY_ID", "id\n", "AWS_SECRET_ACCESS_KEY", "\ufeffsecret\r\n", "AZURE_STORAGE_ACCOUNT", "account", "k", "azure",
		"credentials.json", "{}", "ca.crt", "ca", "password", "pw", "tls.crt", "cert", "tls.key", "key")
	for store, want := range map[string]bucket.Keys{
		"url: 's3://b'": {},
		"url: 's3://b', credentials: {secret: keys}, ca: {secret: keys}": {ID: "id", Secret: "secret", CA: "ca"},
		"url: 'azblob://b', credentials: {secret: keys, secretKey: k}":   {ID: "account", Secret: "azure"},
		"url: 'gs://b', credentials: {secret: keys}":                     {Secret: "{}"},
	} {
		for _, spec := range []string{"restore: {cluster: old}, backup: {" + store + "}", "restore: {cluster: old, store: {" + store + "}}"} {
			if v.look(spec); v.ring.Restore == nil || *v.ring.Restore != want {
				t.Errorf("%s gave %+v", spec, v.ring.Restore)
			}
		}
	}
	const both = "import: {method: logical, host: old, password: {secret: keys}, certificate: keys, ca: {secret: keys}}, " +
		"backup: {url: 's3://b', credentials: {secret: keys}"
	v.look(both + "}")
	delete(v.theirs, "keys")
	if v.look(both + "}"); v.ring.Backup.Secret != "secret" || *v.ring.Import != (origin.Keys{Password: "pw", Cert: "cert", Key: "key", CA: "ca"}) {
		t.Errorf("without the Secret: %+v", v.ring)
	}
	if v.look(both + ", encryption: {secret: age}}"); v.ring.Backup != nil {
		t.Error("a store that is to be encrypted got keys without an identity")
	}
	v.awaits("backup.encryption waits for Secret age")
}

func TestEveryNameIsCertified(t *testing.T) {
	v := newVault(t)
	v.look("")
	const spec = "superuser: {}, roles: {dba: {superuser: true}}, pooler: {image: pgbouncer}, services: {old: {hosts: {db.example.com: true, no.example.com: false}}, pool: {to: pooler, hosts: {pool.example.com: true}}}"
	v.look(spec)
	app, before := v.own["shop-app"].Data, maps.Clone(v.own)
	if v.own["shop-postgres"].Data["pooler-uri"] != nil || v.own["shop-dba"].Data["pooler-uri"] != nil {
		t.Error("a superuser is sent to the pooler")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(app[names.KeyCACert])
	hosts := map[string][]string{
		"shop-tls":        {string(app["host"]), "shop-ro", "shop-r.prod", "shop-2.shop-headless.prod.svc.cluster.local", "old.prod.svc", "db.example.com"},
		"shop-pooler-tls": {string(app["pooler-host"]), "pool", "pool.example.com"},
		"neither":         {"no.example.com"},
	}
	for _, secret := range []string{"shop-tls", "shop-pooler-tls"} {
		pair, err := tls.X509KeyPair(v.own[secret].Data[names.KeyCert], v.own[secret].Data[names.KeyKey])
		if err != nil {
			t.Fatal(err)
		}
		for holder, list := range hosts {
			for _, host := range list {
				if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != (holder == secret) {
					t.Errorf("%s for %s: %v", secret, host, err)
				}
			}
		}
	}
	if v.look(spec); !reflect.DeepEqual(v.own, before) || !bytes.Equal(v.own["shop-pooler-tls"].Data[names.KeyPassword], []byte(v.ring.Passwords[names.PoolerRole])) {
		t.Error("the pooler's secrets do not last")
	}
}
