package convert

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// untransactional matches the statements that PostgreSQL runs in no transaction, and so not in initSQL.
var untransactional = regexp.MustCompile(`(?i)\b(alter\s+system|(create|drop)\s+(database|tablespace)|concurrently)\b|^\s*(vacuum|\\)`)

func (c *conversion) contents() {
	bootstrap := c.spec.at("bootstrap")
	first := bootstrap.at("initdb")
	for _, method := range []field{bootstrap.at("recovery"), bootstrap.at("pg_basebackup")} {
		if method.given() {
			first = method
		}
	}
	name := cmp.Or(first.at("database").text(), names.App)
	owner := cmp.Or(first.at("owner").text(), name)
	inherited := admit.Document{"locale": "C"} // CloudNativePG's default, and that of each later database
	maps.Copy(inherited, locale(first))
	template := c.statements(first.at("postInitTemplateSQL"))

	for _, role := range slices.Concat(c.spec.at("managed", "roles").members(), c.companions("DatabaseRole")) {
		c.role(role, owner)
	}
	if at := spec("roles", owner); owner != inside.Superuser && unresolved(owner) == "" && !c.has(below(at, "noLogin")) && !c.has(below(at, "drop")) {
		c.password(at, first.at("secret", "name"), c.old.id.AppSecret())
	}
	if secret := first.at("secret", "name"); owner == inside.Superuser {
		c.password(spec("superuser"), secret, c.old.id.AppSecret())
	}
	if access := c.spec.at("enableSuperuserAccess"); access.is(true) && owner != inside.Superuser {
		c.put(spec("superuser"), admit.Document{}, access)
		c.password(spec("superuser"), c.spec.at("superuserSecret", "name"), c.old.id.Name+"-superuser")
	}
	c.database(name, owner, inherited, template+c.statements(first.at("postInitApplicationSQL")), first)
	for _, database := range c.companions("Database") {
		c.declaredDatabase(database, inherited, template)
	}
	first.at("postInitSQL").drop(c.ifEmpty(), "it ran in the database postgres, which takes no initSQL; imported data has had it already")
}

// ifEmpty is the level of a loss that only a cluster without imported data would feel.
func (c *conversion) ifEmpty() Level {
	if c.ImportSuffix != "" {
		return Dropped
	}
	return Lost
}

func locale(from field) admit.Document {
	return pick(map[string]field{
		"encoding": from.at("encoding"), "locale": from.at("locale"), "icuLocale": from.at("icuLocale"),
		"collate": from.at("localeCollate"), "ctype": from.at("localeCType"),
	})
}

func (c *conversion) statements(list field) string {
	var sql strings.Builder
	for _, item := range list.members() {
		switch statement := strings.TrimSpace(item.text()); {
		case untransactional.MatchString(statement):
			item.note(c.ifEmpty(), "initSQL runs in one transaction, which this statement cannot")
		case strings.Contains(statement, "--"):
			sql.WriteString(statement + "\n;\n") // the last line may be a comment
		default:
			sql.WriteString(strings.TrimSuffix(statement, ";") + ";\n")
		}
	}
	return sql.String()
}

// password keeps a login's password: that in the Secret which the manifest names, or in the one that the operator made.
func (c *conversion) password(at admit.Path, given field, generated string) {
	switch {
	case c.has(below(at, "password")):
		given.drop(Dropped, "the role's own passwordSecret counts")
	case given.given():
		c.put(below(at, "password"), admit.Document{"secret": given.text()}, given)
	case c.NewPasswords:
		c.put(below(at, "connectionSecret"), generated, given)
	default:
		c.put(below(at, "connectionSecret"), generated, given)
		c.put(below(at, "password"), admit.Document{"secret": generated}, given)
		c.old.root().note(Check, "the password stays that of the Secret "+generated+", which Kubernetes deletes with the old Cluster unless you "+
			"remove its ownerReferences; where there is no such Secret, give --new-passwords")
	}
}

func (c *conversion) role(from field, firstOwner string) {
	name := from.at("name").text()
	at := spec("roles", name)
	if from.at("ensure").text() == "absent" {
		from.take()
		c.put(at, admit.Document{"drop": true}, from)
		return
	}
	role := admit.Document{}
	for ours, on := range map[string]bool{
		"noLogin": !from.at("login").is(true), "noInherit": from.at("inherit").is(false), "superuser": from.at("superuser").is(true),
		"createDB": from.at("createdb").is(true), "createRole": from.at("createrole").is(true),
		"replication": from.at("replication").is(true), "bypassRLS": from.at("bypassrls").is(true),
	} {
		if on {
			role[ours] = true
		}
	}
	if !c.put(at, role, from) {
		return
	}
	if limit := from.at("connectionLimit"); limit.given() && limit.text() != "-1" {
		c.put(below(at, "connectionLimit"), limit.number(), limit)
	}
	for _, member := range from.at("inRoles").members() {
		c.put(below(at, "memberOf", member.text()), true, member)
	}
	switch secret, disabled := from.at("passwordSecret", "name"), from.at("disablePassword").is(true); {
	case role["noLogin"] == true:
		secret.drop(Dropped, "the role cannot log in")
	case secret.given():
		c.put(below(at, "password"), admit.Document{"secret": secret.text()}, secret)
	case name != firstOwner || disabled:
		from.note(Lost, "pgkeel gives each role that can log in a password, so this one gets a new one; to keep its own, set password.secret")
	}
}

func (c *conversion) database(name, owner string, settings admit.Document, sql string, from field) bool {
	at := spec("databases", name)
	database := maps.Clone(settings)
	database["owner"] = owner
	if !c.put(at, database, from) {
		return false
	}
	if sql != "" {
		c.put(below(at, "initSQL"), sql, from)
	}
	for _, library := range c.tuned() {
		if selfLoading[library] {
			c.set(below(at, "extensions", library), admit.Document{})
		}
	}
	return true
}

func (c *conversion) declaredDatabase(from field, inherited admit.Document, sql string) {
	name, owner := from.at("name").text(), from.at("owner").text()
	at := spec("databases", name)
	if from.at("ensure").text() == "absent" {
		from.take()
		c.put(at, admit.Document{"drop": true}, from)
		return
	}
	settings, own := maps.Clone(inherited), locale(from)
	if own["locale"] != nil {
		delete(settings, "collate")
		delete(settings, "ctype")
	}
	maps.Copy(settings, own)
	if from.at("template").text() == "template0" {
		sql = ""
	} else if template := from.at("template"); template.text() != "template1" {
		template.drop(c.ifEmpty(), "pgkeel makes each database empty")
	}
	// The first database may be declared again, for its extensions.
	if !c.database(name, cmp.Or(owner, name), settings, cmp.Or(below(at, "initSQL").Text(c.doc), sql), from) {
		return
	}
	if owner != inside.Superuser && !c.has(spec("roles", owner)) {
		from.at("owner").note(Lost, "no manifest here declares this role, so it gets a new password and plain attributes; declare it in spec.roles")
	}
	for _, item := range from.at("extensions").members() {
		extension := pick(map[string]field{"version": item.at("version"), "schema": item.at("schema")})
		if item.at("ensure").text() == "absent" {
			extension = admit.Document{"drop": true}
		}
		c.put(below(at, "extensions", item.at("name").text()), extension, item)
	}
}
