package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
)

const wrong = "password authentication failed"

func TestPasswordsFollowTheKeyring(t *testing.T) {
	eachEnd(t, func(p *primary) {
		none := inside.Contents{}
		p.settle(none, nil)
		p.expect("postgres", "select rolcanlogin, rolpassword from pg_authid where rolname = 'app'", "t,")

		for _, password := range []string{
			`it's a \ "password"; --`, "two\nlines\n", "md5" + strings.Repeat("0", 32), "SCRAM-SHA-256$nearly",
			"cafe\u0301", "\u2168 \u00ad\u00a0\u200b\u1806x", "\u00ad", "\U0001f511\u00aa", "\u1d2c", "\u0627\u00aa", "\u0627\ufb50", "\xff\u00aa", "\u00aa\a",
		} {
			p.settle(none, passwords{"app": password})
			if err := p.login("app", password, "app"); err != nil {
				p.t.Errorf("%+q: %v", password, err)
			}
		}

		p.settle(none, passwords{"app": "sesame"})
		p.refuses("app", "two\nlines\n", "app", wrong)
		p.settle(none, nil)
		p.apply(none, passwords{"app": ""}, `role "app": its password is empty`)
		p.must(p.login("app", "sesame", "app"))

		hashed, err := verifier("elsewhere", []byte("salt"), 5000)
		p.must(err)
		for _, same := range []string{hashed, "elsewhere"} {
			p.settle(none, passwords{"app": same})
			p.expect("postgres", "select rolpassword from pg_authid where rolname = 'app'", hashed)
		}
		p.must(p.login("app", "elsewhere", "app"))

		p.must(p.Stop())
		if log := p.log.String(); strings.Contains(log, "SCRAM-SHA-256$") || strings.Contains(log, "sesame") || !strings.Contains(log, "statement: select") {
			p.t.Errorf("the log has a secret, or not even the clients' statements:\n%s", log)
		}
	})
}

func TestTheSuperuserHasAPasswordOnlyWhileDeclared(t *testing.T) {
	eachEnd(t, func(p *primary) {
		const question = "select rolsuper, rolpassword is not null from pg_authid where rolname = 'postgres'"
		ring, on := passwords{"postgres": "sesame"}, inside.Contents{Superuser: &inside.Login{}}
		p.settle(on, ring)
		p.settle(on, nil)
		p.expect("postgres", question, "t,t")
		p.settle(inside.Contents{}, ring)
		p.expect("postgres", question, "t,f")
	})
}

func TestAttributesAndMemberships(t *testing.T) {
	eachEnd(t, func(p *primary) {
		const attributes = `select rolcanlogin, rolsuper, rolcreatedb, rolcreaterole, rolreplication, rolbypassrls, rolinherit, rolconnlimit
			from pg_authid where rolname = '%s'`
		p.sql("postgres", "create role app createdb connection limit 9; create role byhand")
		c := inside.Contents{Roles: roles{
			"all": {Superuser: true, CreateDB: true, CreateRole: true, Replication: true, BypassRLS: true, NoInherit: true, ConnectionLimit: new(int32(3))},
			"bob": {MemberOf: map[string]bool{"staff": true, "pg_monitor": true}}, "staff": {NoLogin: true},
		}}
		p.settle(c, passwords{"staff": "unused"})
		p.expect("postgres", fmt.Sprintf(attributes, "all"), "t,t,t,t,t,t,f,3")
		p.expect("postgres", fmt.Sprintf(attributes, "staff")+" and rolpassword is null", "f,f,f,f,f,f,t,-1")
		p.expect("postgres", fmt.Sprintf(attributes, "app"), "f,f,t,f,f,f,t,9")
		const rights = `select pg_has_role('bob', 'staff', 'member'), pg_has_role('bob', 'pg_monitor', 'usage'), pg_has_role('bob', 'byhand', 'member')`
		p.expect("postgres", rights, "t,t,f")

		p.sql("postgres", "grant byhand to bob; grant staff to byhand with admin option; set role byhand; grant staff to bob; reset role; revoke byhand from bob; create role other; grant other to bob")
		c.Roles["all"], c.Roles["bob"] = inside.Role{}, inside.Role{NoInherit: true, MemberOf: map[string]bool{"staff": false, "pg_monitor": true}}
		p.settle(c, nil)
		p.expect("postgres", fmt.Sprintf(attributes, "all"), "t,f,f,f,f,f,t,-1")
		p.expect("postgres", rights+", pg_has_role('bob', 'other', 'member')", "f,f,f,t")

		p.settle(inside.Contents{Roles: roles{"all": {Drop: true}, "never": {Drop: true}}}, nil)
		p.expect("postgres", "select rolname from pg_authid where rolname in ('all', 'bob', 'staff', 'never') order by 1", "bob staff")
	})
}

func TestThePoolerLooksUpOnlyOrdinaryLogins(t *testing.T) {
	eachEnd(t, func(p *primary) {
		c := inside.Contents{Roles: roles{"boss": {Superuser: true}, "late": {}}, Superuser: &inside.Login{}}
		ring := passwords{names.PoolerRole: "pool", "app": "a", "boss": "b", "late": "c", "postgres": "d"}
		p.sql("postgres", "revoke connect on database postgres from public")
		p.settle(c, ring)
		p.sql("postgres", "alter role late valid until '2001-01-01'; grant connect on database postgres to app")
		const everyone = "select string_agg(usename || ' ' || left(passwd, 5), ',') from pg_roles, " + names.PoolerFunction + "(rolname)"
		if found, err := p.psql(names.PoolerRole, "pool", "postgres", everyone); found != "app SCRAM" {
			p.t.Errorf("the pooler finds %q, %v", found, err)
		}
		if _, err := p.psql("app", "a", "postgres", everyone); err == nil || !strings.Contains(err.Error(), "permission denied") {
			p.t.Errorf("an application's look-up gives %v", err)
		}
		p.expect("postgres", `select has_database_privilege('pgkeel_member', 'postgres', 'connect'),
			has_function_privilege('pgkeel_member', 'pg_read_binary_file(text)', 'execute')`, "t,t")

		delete(ring, names.PoolerRole)
		p.settle(c, ring)
		p.refuses(names.PoolerRole, "pool", "postgres", wrong)
	})
}
