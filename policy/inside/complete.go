package inside

import (
	"cmp"
	"maps"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Superuser is the role that initdb makes.
const Superuser = "postgres"

// Complete spells out what is implied: the database app where there is none, and each database's owner.
func (c Contents) Complete() Contents {
	roles, databases := map[string]Role{}, map[string]Database{}
	maps.Copy(roles, c.Roles)
	maps.Copy(databases, c.Databases)
	if len(databases) == 0 {
		databases[names.App] = Database{}
	}
	for name, database := range databases {
		database.Owner = cmp.Or(database.Owner, name)
		databases[name] = database
		if _, declared := roles[database.Owner]; !declared && !database.Drop && database.Owner != Superuser {
			roles[database.Owner] = Role{}
		}
	}
	c.Roles, c.Databases = roles, databases
	return c
}

// Logins are the roles that have a password, by name.
func (c Contents) Logins() map[string]Login {
	logins := map[string]Login{}
	for name, role := range c.Complete().Roles {
		if !role.NoLogin && !role.Drop {
			logins[name] = role.Login
		}
	}
	if c.Superuser != nil {
		logins[Superuser] = *c.Superuser
	}
	return logins
}
