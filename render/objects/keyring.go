package objects

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/connection"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// The limits keep the keyring within the size of a Secret. PostgreSQL's clients take no longer password.
const (
	maxPassword = 1 << 10
	maxValue    = 256 << 10
)

// gathering is one look at the Secrets that a spec names.
type gathering struct {
	Cluster
	Found
	// awaited says, for people, what could not be had.
	awaited []string
}

// ring gathers the keyring. A value that cannot be had stays as it is in the last one.
func (g *gathering) ring(last keyring.Ring) keyring.Ring {
	ring := keyring.Ring{Format: keyring.Format, Passwords: map[string]string{}}
	logins := g.Spec.Logins()
	for _, role := range slices.Sorted(maps.Keys(logins)) {
		if password := g.password(role, logins[role], last.Passwords[role]); password != "" {
			ring.Passwords[role] = password
		}
	}
	if g.Spec.Pooler != nil {
		ring.Passwords[names.PoolerRole] = cmp.Or(last.Passwords[names.PoolerRole], rand.Text())
	}
	if backup := g.Spec.Backup; backup != nil {
		ring.Backup = g.store("backup", backup.Store, last.Backup)
	}
	if restore := g.Spec.Restore; restore != nil && restore.Store != nil {
		ring.Restore = g.store("restore.store", *restore.Store, last.Restore)
	} else if restore != nil {
		ring.Restore = ring.Backup
	}
	if source := g.Spec.Import; source != nil {
		ring.Import = g.source(*source, last.Import)
	}
	return ring
}

// password is the user's, or else that of the connection Secret, so that changing either rotates it.
func (g *gathering) password(role string, login inside.Login, last string) string {
	if p := login.Password; p != nil {
		g.take(&last, fmt.Sprintf("the password of role %q", role), p.Secret, cmp.Or(p.Key, names.KeyPassword), asPassword)
		return last
	}
	name := connection.Secret(g.Cluster.Cluster, role, login)
	if g.Taken[name] {
		return last // nobody could learn a new one
	}
	if secret := g.Own[name]; secret != nil && cmp.Or(RoleOf(g.Cluster.Cluster, secret), role) == role {
		if password, err := asPassword(string(secret.Data[names.KeyPassword])); err == nil {
			return password
		}
	}
	return cmp.Or(last, rand.Text())
}

func (g *gathering) store(field string, store bucket.Store, last *bucket.Keys) *bucket.Keys {
	before, keys, complete := *cmp.Or(last, &bucket.Keys{}), bucket.Keys{}, true
	take := func(last, part, secret, key string) string {
		complete = g.take(&last, field+"."+part, secret, key, asText) && complete
		return last
	}
	if c := store.Credentials; c != nil {
		idKey, secretKey := "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
		switch scheme, _, _ := strings.Cut(store.URL, ":"); scheme {
		case "azblob":
			idKey, secretKey = "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY"
		case "gs":
			idKey, secretKey = "", "credentials.json"
		}
		if idKey != "" {
			keys.ID = take(before.ID, "credentials", c.Secret, cmp.Or(c.IDKey, idKey))
		}
		keys.Secret = take(before.Secret, "credentials", c.Secret, cmp.Or(c.SecretKey, secretKey))
	}
	if ca := store.CA; ca != nil {
		keys.CA = take(before.CA, "ca", ca.Secret, cmp.Or(ca.Key, names.KeyCACert))
	}
	if age := store.Encryption; age != nil {
		keys.Identities = take(before.Identities, "encryption", age.Secret, cmp.Or(age.Key, "age.key"))
	}
	if !complete {
		return nil
	}
	return &keys
}

func (g *gathering) source(source origin.Import, last *origin.Keys) *origin.Keys {
	before, keys, complete := *cmp.Or(last, &origin.Keys{}), origin.Keys{}, true
	take := func(last, part, secret, key string, as func(string) (string, error)) string {
		complete = g.take(&last, "import."+part, secret, key, as) && complete
		return last
	}
	if p := source.Password; p != nil {
		keys.Password = take(before.Password, "password", p.Secret, cmp.Or(p.Key, names.KeyPassword), asPassword)
	}
	if secret := source.Certificate; secret != "" {
		keys.Cert = take(before.Cert, "certificate", secret, names.KeyCert, asText)
		keys.Key = take(before.Key, "certificate", secret, names.KeyKey, asText)
	}
	if ca := source.CA; ca != nil {
		keys.CA = take(before.CA, "ca", ca.Secret, cmp.Or(ca.Key, names.KeyCACert), asText)
	}
	if !complete {
		return nil
	}
	return &keys
}

// take replaces the value with that of a Secret's key if it can, and says whether there is a value either way.
func (g *gathering) take(value *string, purpose, secret, key string, as func(string) (string, error)) bool {
	data, err := g.open(secret)
	if err == nil {
		var found string
		if content, has := data[key]; !has {
			err = fmt.Errorf("it has no key %s", key)
		} else if found, err = as(string(content)); err != nil {
			err = fmt.Errorf("its %s %w", key, err)
		} else {
			*value = found
			return true
		}
	}
	g.await(purpose, secret, err, *value != "")
	return *value != ""
}

// open refuses the Secrets that would give a spec more than its own database.
func (g *gathering) open(name string) (map[string][]byte, error) {
	secret := g.Named(name)
	if secret == nil {
		return nil, errors.New("it does not exist")
	}
	_, owner, made := strings.Cut(secret.Annotations[names.AnnotationOwner], "/")
	switch {
	case connection.Private(g.Cluster.Cluster, name), made && connection.Private(names.Cluster{Name: owner}, name):
		return nil, errors.New("pgkeel keeps that one to itself")
	case secret.Type == corev1.SecretTypeServiceAccountToken:
		return nil, errors.New("it is the token of a service account")
	}
	return secret.Data, nil
}

func (g *gathering) await(purpose, secret string, why error, working bool) {
	text := fmt.Sprintf("%s waits for Secret %s: %v", purpose, secret, why)
	if working {
		text = fmt.Sprintf("%s stays as it was, without Secret %s: %v", purpose, secret, why)
	}
	if !slices.Contains(g.awaited, text) {
		g.awaited = append(g.awaited, text)
	}
}

// asPassword keeps every character, since applications read the same Secret.
func asPassword(value string) (string, error) { return value, checkText(value, maxPassword) }

// asText drops what editors and echo put round a value.
func asText(value string) (string, error) {
	value = strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(value, "\ufeff"), "\r\n", "\n"))
	return value, checkText(value, maxValue)
}

func checkText(value string, limit int) error {
	switch {
	case value == "":
		return errors.New("is empty")
	case len(value) > limit:
		return fmt.Errorf("is longer than %d KiB", limit>>10)
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return errors.New("is not UTF-8 text")
	}
	return nil
}
