package plan

import (
	"maps"
	"reflect"
	"slices"

	"github.com/pgkeel/pgkeel/policy/connection"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// keys are those of either map, in order.
func keys[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

// contents adds the steps inside PostgreSQL.
func (s *steps) contents(id names.Cluster, from, to inside.Contents) {
	from, to = from.Complete(), to.Complete()
	s.drops(from, to)
	for _, name := range keys(from.Databases, to.Databases) {
		was, had := from.Databases[name]
		switch is, has := to.Databases[name]; {
		case !has && !was.Drop:
			s.add(Update, "database %q is no longer declared, and stays with its data", name)
		case !has || is.Drop:
		case !had || was.Drop:
			s.add(Update, "database %q is created, unless it exists, with the owner %q", name, is.Owner)
		default:
			s.database(name, was, is)
		}
	}
	for _, name := range keys(from.Roles, to.Roles) {
		was, had := from.Roles[name]
		is, has := to.Roles[name]
		was.Login, is.Login = inside.Login{}, inside.Login{}
		switch {
		case !has && !was.Drop:
			s.add(Update, "role %q is no longer declared, and stays", name)
		case !has || is.Drop:
		case is.Superuser && !was.Superuser:
			s.add(Update, "role %q becomes a superuser", name)
		case !had || was.Drop:
			s.add(Update, "role %q is created, unless it exists", name)
		case !reflect.DeepEqual(was, is):
			s.add(Update, "the attributes or groups of role %q", name)
		}
	}
	s.logins(id, from.Logins(), to.Logins())
}

// drops adds what is to be dropped that was not before.
func (s *steps) drops(from, to inside.Contents) {
	for _, name := range slices.Sorted(maps.Keys(to.Databases)) {
		was, is := from.Databases[name], to.Databases[name]
		if is.Drop && !was.Drop {
			s.add(Drop, "database %q with all its data", name)
		}
		for _, extension := range slices.Sorted(maps.Keys(is.Extensions)) {
			if !is.Drop && is.Extensions[extension].Drop && !was.Extensions[extension].Drop {
				s.add(Drop, "extension %s of database %q with its own tables, unless something depends on it", extension, name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(to.Roles)) {
		if to.Roles[name].Drop && !from.Roles[name].Drop {
			s.add(Drop, "role %q, once it owns nothing", name)
		}
	}
}

func (s *steps) database(name string, was, is inside.Database) {
	if was.Owner != is.Owner {
		s.add(Update, "database %q passes from %q to %q; its tables keep their owners", name, was.Owner, is.Owner)
	}
	for _, extension := range keys(was.Extensions, is.Extensions) {
		old, had := was.Extensions[extension]
		switch wanted, has := is.Extensions[extension]; {
		case !has && !old.Drop:
			s.add(Update, "extension %s of database %q is no longer declared, and stays", extension, name)
		case !has || wanted.Drop:
		case !had || old.Drop:
			s.add(Update, "extension %s is installed in database %q", extension, name)
		case old != wanted:
			s.add(Update, "the version or schema of extension %s in database %q", extension, name)
		}
	}
	if was.Owner, was.Extensions = is.Owner, is.Extensions; !reflect.DeepEqual(was, is) {
		s.add(Warning, "encoding, locale and initSQL apply when database %q is created, so this changes nothing once it exists", name)
	}
}

func (s *steps) logins(id names.Cluster, from, to map[string]inside.Login) {
	for _, role := range keys(from, to) {
		was, had := from[role]
		is, has := to[role]
		old, secret := connection.Secret(id, role, was), connection.Secret(id, role, is)
		switch {
		case !had:
			s.add(Update, "%q logs in with the Secret %s", role, secret)
		case !has:
			s.add(Warning, "pgkeel stops keeping the Secret %s; see that no application logs in as %q", old, role)
		case old != secret:
			s.add(Warning, "applications must read the Secret %s in place of %s", secret, old)
		}
		if had && has && !reflect.DeepEqual(was.Password, is.Password) {
			s.add(Update, "the password of %q comes from another place, and may change", role)
		}
	}
}
