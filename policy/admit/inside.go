package admit

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/inside"
)

const (
	// maxIdentifier is where PostgreSQL cuts a name short without an error.
	maxIdentifier = 63
	maxRoles      = 200
	maxDatabases  = 200
	maxInitSQL    = 64 << 10
	// maxSettings is what fits twice, with the record, in a slot of the file in which an agent keeps its state.
	maxSettings = 200 << 10
	firstICU    = 15
)

var (
	rolesPath     = Path{"spec", "roles"}
	databasesPath = Path{"spec", "databases"}

	encodingName = regexp.MustCompile(`^[\w-]{1,32}$`)
	localeName   = regexp.MustCompile(`^\w[\w.@=;+-]{0,99}$`)
	// fileName is that of an extension, its version or a library: PostgreSQL makes a path of each.
	fileName = regexp.MustCompile(`^\w[\w.+-]{0,62}$`)
)

func identifierFault(name string) string {
	switch {
	case name == "":
		return "needs a name"
	case len(name) > maxIdentifier:
		return "is longer than the 63 bytes that PostgreSQL keeps of a name"
	case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return "must be UTF-8 without a NUL"
	}
	return ""
}

// groupFault is for a role that a spec refers to, which may be one of PostgreSQL's own.
func groupFault(name string) string {
	switch {
	case strings.HasPrefix(name, "pgkeel_"):
		return "is reserved: names that start with pgkeel_ are pgkeel's"
	case name == "public" || name == "none":
		return "is a name that PostgreSQL allows no role"
	}
	return identifierFault(name)
}

// roleFault is for a role that a spec manages.
func roleFault(name string) string {
	switch {
	case name == inside.Superuser:
		return "is the superuser; let it log in with spec.superuser"
	case strings.HasPrefix(name, "pg_"):
		return "is reserved: names that start with pg_ are PostgreSQL's"
	}
	return groupFault(name)
}

func (e *Errors) checkContents(spec api.Spec) {
	major, _ := MajorVersion(spec.Postgres.Image)
	for at, name := range entries(e, rolesPath, spec.Roles, maxRoles) {
		e.checkRole(at, name, spec.Roles[name])
	}
	for at, name := range entries(e, databasesPath, spec.Databases, maxDatabases) {
		e.checkOwnership(at, name, spec.Databases[name], spec.Roles)
		e.checkDatabase(at, spec.Databases[name], major)
	}
	complete := spec.Complete()
	if len(spec.Databases) == 0 {
		for _, name := range slices.Sorted(maps.Keys(complete.Databases)) {
			if complete.Roles[name].Drop {
				e.add(rolesPath.child(name, "drop"), "cannot be set: the role owns the database %s, which a spec with no databases gets", name)
			}
		}
	}
	stored, _ := json.Marshal([]any{spec.Postgres.Settings(), spec.Postgres.HBA, complete}) // plain data
	if len(stored) > maxSettings {
		e.add(Path{"spec"}, "parameters, hba, roles and databases come to %d KiB, and an instance keeps %d", len(stored)>>10+1, maxSettings>>10)
	}
}

func (e *Errors) checkRole(at Path, name string, role inside.Role) {
	e.addFault(at, roleFault(name))
	if role.NoLogin && role.Login != (inside.Login{}) {
		e.add(at.child("noLogin"), "cannot go with a password or a connectionSecret")
	}
	if limit := role.ConnectionLimit; limit != nil && *limit < -1 {
		e.add(at.child("connectionLimit"), "must be 0 or more, or -1 for no limit")
	}
	checkEach(e, at.child("memberOf"), role.MemberOf, maxEntries, func(group string, _ bool) string {
		if group == name {
			return "is the role itself"
		}
		return groupFault(group)
	})
}

func (e *Errors) checkOwnership(at Path, name string, database inside.Database, roles map[string]inside.Role) {
	switch owner := cmp.Or(database.Owner, name); {
	case identifierFault(name) != "":
		e.addFault(at, identifierFault(name))
	case name == "template0" || name == "template1":
		e.add(at, "is one of PostgreSQL's templates")
	case strings.HasPrefix(name, "pgkeel_"):
		e.addFault(at, groupFault(name))
	case name == "postgres" && (database.Drop || owner != inside.Superuser):
		e.add(at, "is the database that pgkeel connects to; it takes extensions, but no drop and no other owner")
	case database.Drop || owner == inside.Superuser:
	case roleFault(owner) != "":
		e.add(at.child("owner"), "%q %s", owner, roleFault(owner))
	case roles[owner].Drop:
		e.add(at.child("owner"), "%q is to be dropped; give the database another owner, or drop it too", owner)
	}
}

func (e *Errors) checkDatabase(at Path, database inside.Database, major int) {
	const locale = "the name of a locale, such as en_US.UTF-8"
	e.checkForm(at.child("encoding"), database.Encoding, encodingName, "the name of an encoding, such as UTF8")
	e.checkForm(at.child("locale"), database.Locale, localeName, locale)
	e.checkForm(at.child("collate"), database.Collate, localeName, locale)
	e.checkForm(at.child("ctype"), database.CType, localeName, locale)
	e.checkForm(at.child("icuLocale"), database.ICULocale, localeName, "the name of an ICU locale, such as en-US")
	if database.ICULocale != "" && major != 0 && major < firstICU {
		e.add(at.child("icuLocale"), "needs PostgreSQL %d or later", firstICU)
	}
	if len(database.InitSQL) > maxInitSQL || strings.ContainsRune(database.InitSQL, 0) {
		e.add(at.child("initSQL"), "must be text of up to %d KiB", maxInitSQL>>10)
	}
	for at, name := range entries(e, at.child("extensions"), database.Extensions, maxEntries) {
		if !fileName.MatchString(name) {
			e.add(at, "is not the name of an extension")
		}
		extension := database.Extensions[name]
		e.checkForm(at.child("version"), extension.Version, fileName, "a version, such as 1.2")
		if extension.Schema != "" {
			e.addFault(at.child("schema"), identifierFault(extension.Schema))
		}
	}
}
