package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/policy/inside"
)

// role is a row of pg_authid.
type role struct {
	Name                                                                    string
	Login, Superuser, CreateDB, CreateRole, Replication, BypassRLS, Inherit bool
	ConnectionLimit                                                         int32
	Verifier                                                                string
}

func declare(name string, r inside.Role) role {
	wanted := role{
		Name: name, Login: !r.NoLogin, Superuser: r.Superuser, CreateDB: r.CreateDB, CreateRole: r.CreateRole,
		Replication: r.Replication, BypassRLS: r.BypassRLS, Inherit: !r.NoInherit, ConnectionLimit: -1,
	}
	if r.ConnectionLimit != nil {
		wanted.ConnectionLimit = *r.ConnectionLimit
	}
	return wanted
}

// options is the role as CREATE ROLE and ALTER ROLE take it.
func (r role) options() string {
	flag := func(on bool, word string) string {
		if on {
			return word
		}
		return "no" + word
	}
	password := "null"
	if r.Verifier != "" {
		password = literal(r.Verifier)
	}
	return fmt.Sprintln(flag(r.Login, "login"), flag(r.Superuser, "superuser"), flag(r.CreateDB, "createdb"),
		flag(r.CreateRole, "createrole"), flag(r.Replication, "replication"), flag(r.BypassRLS, "bypassrls"),
		flag(r.Inherit, "inherit"), "connection limit", r.ConnectionLimit, "password", password)
}

// roles reads those of the roles that exist.
func (p *pass) roles(ctx context.Context, names ...string) (map[string]role, error) {
	rows, err := list[role](ctx, p.conn, `select rolname::text, rolcanlogin, rolsuper, rolcreatedb, rolcreaterole, rolreplication,
		rolbypassrls, rolinherit, rolconnlimit, coalesce(rolpassword, '') from pg_authid where rolname = any($1::text[])`, names)
	found := map[string]role{}
	for _, r := range rows {
		found[r.Name] = r
	}
	return found, err
}

// shape turns a role, which is the zero one if it does not exist, into the wanted one.
func (p *pass) shape(ctx context.Context, present, wanted role) error {
	switch present {
	case wanted:
		return nil
	case role{}:
		return run(ctx, p.conn, "create role "+ident(wanted.Name)+" "+wanted.options())
	}
	return run(ctx, p.conn, "alter role "+ident(wanted.Name)+" "+wanted.options())
}

// shapeLogin is shape, with the keyring's password. While that has none for the role, it keeps the one it has.
func (p *pass) shapeLogin(ctx context.Context, present, wanted role) error {
	var unusable error
	wanted.Verifier = present.Verifier
	if password, known := p.passwords[wanted.Name]; known {
		wanted.Verifier, unusable = verifierFor(password, present.Verifier)
	}
	return cmp.Or(p.shape(ctx, present, wanted), unusable)
}

func checkRole(name string) error {
	if strings.HasPrefix(name, "pgkeel_") {
		return errors.New("names that begin with pgkeel_ are reserved")
	}
	return checkName(name)
}

// checkEntry refuses the roles that a spec cannot declare.
func checkEntry(name string) error {
	if name == inside.Superuser {
		return errors.New("it is declared by spec.superuser alone")
	}
	return checkRole(name)
}

func (p *pass) keepRoles(ctx context.Context) error {
	present, err := p.roles(ctx, lookable(p.complete.Roles)...)
	if err != nil {
		return err
	}
	for _, name := range sorted(p.complete.Roles) {
		p.note("role", name, p.keepRole(ctx, name, present[name]))
	}
	return nil
}

func (p *pass) keepRole(ctx context.Context, name string, present role) error {
	entry, declared := p.declared.Roles[name]
	switch err := checkEntry(name); {
	case err != nil || entry.Drop:
		return err
	case entry.NoLogin:
		return p.shape(ctx, present, declare(name, entry))
	case !declared && present != role{}:
		return p.shapeLogin(ctx, present, present) // nothing was said of its attributes
	}
	return p.shapeLogin(ctx, present, declare(name, entry))
}

// dropRoles comes after the databases, which a role may own until then.
func (p *pass) dropRoles(ctx context.Context) error {
	var doomed []string
	for name, entry := range p.declared.Roles {
		if entry.Drop && checkEntry(name) == nil {
			doomed = append(doomed, name)
		}
	}
	present, err := p.roles(ctx, doomed...)
	for name := range present {
		p.note("role", name, run(ctx, p.conn, "drop role "+ident(name)))
	}
	return err
}

// grant is a row of pg_auth_members.
type grant struct {
	Member, Group, Grantor string
	// Usable says that it lets the member take the role, and inherits as the member's attribute has it.
	Usable bool
}

// grantOptions is the first version in which a role can be granted once by each grantor, each time with options.
const grantOptions = 16

func (p *pass) keepMemberships(ctx context.Context) error {
	usable := "true"
	if p.major >= grantOptions {
		usable = "set_option and inherit_option = m.rolinherit"
	}
	all, err := list[grant](ctx, p.conn, `select m.rolname::text, pg_get_userbyid(roleid)::text, pg_get_userbyid(grantor)::text, `+usable+`
		from pg_auth_members join pg_authid m on m.oid = member where m.rolname = any($1::text[])`, lookable(p.declared.Roles))
	if err != nil {
		return err
	}
	grants := map[[2]string][]grant{}
	for _, g := range all {
		grants[[2]string{g.Member, g.Group}] = append(grants[[2]string{g.Member, g.Group}], g)
	}
	for _, name := range sorted(p.declared.Roles) {
		entry := p.declared.Roles[name]
		if entry.Drop || checkEntry(name) != nil {
			continue
		}
		for _, group := range sorted(entry.MemberOf) {
			if err := p.keepMembership(ctx, name, group, grants[[2]string{name, group}]); err != nil {
				p.note("role", name, fmt.Errorf("memberOf %q: %w", group, err))
			}
		}
	}
	return nil
}

func (p *pass) keepMembership(ctx context.Context, member, group string, present []grant) error {
	if err := checkRole(group); err != nil {
		return err
	}
	entry := p.declared.Roles[member]
	if !entry.MemberOf[group] {
		return p.revoke(ctx, present)
	}
	for _, g := range present {
		if g.Usable {
			return nil
		}
	}
	statement := "grant " + ident(group) + " to " + ident(member)
	if p.major >= grantOptions {
		statement += fmt.Sprintf(" with set true, inherit %t", !entry.NoInherit)
	}
	return run(ctx, p.conn, statement)
}

func (p *pass) revoke(ctx context.Context, grants []grant) error {
	for _, g := range grants {
		statement := "revoke " + ident(g.Group) + " from " + ident(g.Member)
		if p.major >= grantOptions {
			statement += " granted by " + ident(g.Grantor)
		}
		if err := run(ctx, p.conn, statement); err != nil {
			return err
		}
	}
	return nil
}
