package catalog

import (
	"context"

	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

// keepSuperuser gives the superuser a password for as long as the spec asks for that.
func (p *pass) keepSuperuser(ctx context.Context) error {
	roles, err := p.roles(ctx, inside.Superuser)
	if err != nil {
		return err
	}
	present := roles[inside.Superuser]
	if p.declared.Superuser != nil {
		return p.shapeLogin(ctx, present, present)
	}
	wanted := present
	wanted.Verifier = ""
	return p.shape(ctx, present, wanted)
}

// keepMember keeps the role as which instances stream from each other and rewind.
func (p *pass) keepMember(ctx context.Context) error {
	const member = names.MemberIdentity
	roles, err := p.roles(ctx, member)
	if err != nil {
		return err
	}
	if err := p.shape(ctx, roles[member], declare(member, inside.Role{Replication: true})); err != nil {
		return err
	}
	var granted bool
	err = p.conn.QueryRow(ctx, `select has_database_privilege($1, $2, 'connect') and bool_and(has_function_privilege($1, f, 'execute'))
		from unnest($3::text[]) f`, member, home, postgres.RewindFunctions).Scan(&granted)
	if err != nil || granted {
		return err
	}
	return run(ctx, p.conn, "grant connect on database "+home+" to "+member, postgres.MemberGrant())
}

// lookup is the body of the function with which PgBouncer reads a role's verifier.
const lookup = `select rolname::text, rolpassword from pg_catalog.pg_authid
	where rolname::text = $1 and rolcanlogin and not rolsuper and not starts_with(rolname, 'pgkeel_')
	and rolpassword is not null and (rolvaliduntil is null or rolvaliduntil > now())`

// keepPooler keeps PgBouncer's role and function while there is a password for it, and shuts the role out otherwise.
func (p *pass) keepPooler(ctx context.Context) error {
	const pooler, function = names.PoolerRole, names.PoolerFunction + "(text)"
	roles, err := p.roles(ctx, pooler)
	if err != nil {
		return err
	}
	present, exists := roles[pooler]
	if _, wanted := p.passwords[pooler]; !wanted {
		if !exists {
			return nil
		}
		return p.shape(ctx, present, declare(pooler, inside.Role{NoLogin: true}))
	}
	if err := p.shapeLogin(ctx, present, declare(pooler, inside.Role{})); err != nil {
		return err
	}
	var intact bool
	err = p.conn.QueryRow(ctx, `select exists (select from pg_proc f join pg_namespace n on n.oid = pronamespace
		where f.oid = to_regprocedure($2) and prosrc = $3 and prosecdef and proowner = nspowner and pg_get_userbyid(nspowner) = current_user
		and has_database_privilege($1, current_database(), 'connect') and has_schema_privilege($1, n.oid, 'usage')
		and has_function_privilege($1, f.oid, 'execute') and not has_function_privilege('public', f.oid, 'execute'))`,
		pooler, function, lookup).Scan(&intact)
	if err != nil || intact {
		return err
	}
	return run(ctx, p.conn,
		"create schema if not exists pgkeel",
		"alter schema pgkeel owner to current_user",
		"drop function if exists "+function, // with whatever was granted on it, also by default
		"create function "+function+" returns table (usename text, passwd text) language sql stable security definer "+
			"set search_path = pg_catalog, pg_temp as "+literal(lookup),
		"revoke all on function "+function+" from public",
		"grant connect on database "+home+" to "+pooler,
		"grant usage on schema pgkeel to "+pooler,
		"grant execute on function "+function+" to "+pooler,
	)
}
