package admit

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/connection"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// SecretUse is a field that names a Secret of the user's.
type SecretUse struct {
	Field  Path
	Secret string
	// Keys are those that the spec chooses, by the name of the field beside Field.
	Keys map[string]string
}

// SecretUses are the Secrets that sync reads for a spec. Those of env and imagePullSecrets are the kubelet's to read.
func SecretUses(spec api.Spec) []SecretUse {
	var uses secretUses
	if spec.Backup != nil {
		uses.store(backupPath, spec.Backup.Store)
	}
	if spec.Restore != nil && spec.Restore.Store != nil {
		uses.store(restorePath.child("store"), *spec.Restore.Store)
	}
	if from := spec.Import; from != nil {
		uses.reference(importPath.child("password"), (*bucket.Reference)(from.Password))
		uses.reference(importPath.child("ca"), from.CA)
		if from.Certificate != "" {
			uses = append(uses, SecretUse{Field: importPath.child("certificate"), Secret: from.Certificate})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Roles)) {
		uses.reference(rolesPath.child(name, "password"), (*bucket.Reference)(spec.Roles[name].Password))
	}
	if spec.Superuser != nil {
		uses.reference(loginPath(inside.Superuser).child("password"), (*bucket.Reference)(spec.Superuser.Password))
	}
	if spec.TLS != nil {
		uses = append(uses, SecretUse{Field: Path{"spec", "tls", "secret"}, Secret: spec.TLS.Secret})
	}
	return uses
}

type secretUses []SecretUse

func (u *secretUses) reference(at Path, r *bucket.Reference) {
	if r != nil {
		*u = append(*u, SecretUse{at.child("secret"), r.Secret, map[string]string{"key": r.Key}})
	}
}

func (u *secretUses) store(at Path, store bucket.Store) {
	u.reference(at.child("ca"), store.CA)
	u.reference(at.child("encryption"), store.Encryption)
	if c := store.Credentials; c != nil {
		*u = append(*u, SecretUse{at.child("credentials", "secret"), c.Secret, map[string]string{"idKey": c.IDKey, "secretKey": c.SecretKey}})
	}
}

func loginPath(role string) Path {
	if role == inside.Superuser {
		return Path{"spec", "superuser"}
	}
	return rolesPath.child(role)
}

// privateKeys are patterns for the keys that hold pgkeel's own secrets, by how the Secret's name ends. The rest of such
// a Secret may be read, since other tools' names end alike.
var privateKeys = map[string][]string{
	names.Cluster{}.CASecret():  {"*.key"},
	names.Cluster{}.TLSSecret(): {"*.key"},
	names.Cluster{}.Keyring():   {names.KeyRing},
}

// privateKeysOf is nil for a Secret that is named like none of pgkeel's.
func privateKeysOf(secret string) []string {
	return privateKeys[secret[max(strings.LastIndexByte(secret, '-'), 0):]]
}

// checkSecrets keeps apart the Secrets that pgkeel writes and those that it reads.
func (e *Errors) checkSecrets(id names.Cluster, spec api.Spec) {
	writers := e.checkConnectionSecrets(id, spec.Contents)
	for _, use := range SecretUses(spec) {
		switch role, written := writers[use.Secret]; {
		case validation.IsDNS1123Subdomain(use.Secret) != nil:
			e.add(use.Field, "must be the name of a Secret")
		case connection.Private(id, use.Secret):
			e.add(use.Field, "is a Secret in which pgkeel keeps this cluster's own keys; give yours another name")
		case written:
			e.add(use.Field, "is also the Secret that pgkeel writes for %q; name another in %s", role, loginPath(role).child("connectionSecret"))
		}
		for _, field := range slices.Sorted(maps.Keys(use.Keys)) {
			switch key, at := use.Keys[field], use.Field[:len(use.Field)-1].child(field); {
			case key == "":
			case validation.IsConfigMapKey(key) != nil:
				e.add(at, "must be a key of the Secret")
			case matchesAny(privateKeysOf(use.Secret), key):
				e.add(at, "is where pgkeel keeps a cluster's private keys")
			}
		}
	}
}

// checkConnectionSecrets returns those that pgkeel writes, each with its role. One that holds its role's password
// stays the user's.
func (e *Errors) checkConnectionSecrets(id names.Cluster, contents inside.Contents) map[string]string {
	writers, logins := map[string]string{}, contents.Logins()
	for _, role := range slices.Sorted(maps.Keys(logins)) {
		secret, at := connection.Secret(id, role, logins[role]), loginPath(role).child("connectionSecret")
		switch other, taken := writers[secret]; {
		case identifierFault(role) != "":
		case validation.IsDNS1123Subdomain(secret) != nil:
			e.add(at, "must be the name of a Secret")
		case privateKeysOf(secret) != nil:
			e.add(at, "would be %s, and names that end in -ca, -tls or -keyring are for a cluster's keys; name another", secret)
		case taken:
			e.add(at, "would be %s, which is that of %q; name another", secret, other)
		default:
			writers[secret] = role
		}
	}
	maps.DeleteFunc(writers, func(secret, role string) bool {
		return logins[role].Password != nil && logins[role].Password.Secret == secret
	})
	return writers
}
