package catalog

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/inside"
)

func TestDatabasesAndExtensions(t *testing.T) {
	eachEnd(t, func(p *primary) {
		const odd, owner = `we"ird's; db=\é`, `O'Neil "é"`
		c := inside.Contents{Databases: databases{
			odd: {Owner: owner, Encoding: "LATIN1", InitSQL: "\ufeffcreate table t (v text);\r\ninsert into t values ('é $$ \\') -- done"},
			"shop": {Collate: "C", InitSQL: "create table t (v citext); grant all on database shop to public", Extensions: extensions{
				"citext": {Version: "1.4"}, "earthdistance": {}, "hstore": {Schema: "ext's"},
			}},
		}}
		ring := passwords{owner: "sesame"}
		p.settle(c, ring)
		p.must(p.login(owner, "sesame", odd))
		p.expect(odd, `select v = 'é $$ \' from public.t`, "t")
		p.expect("postgres", `select pg_get_userbyid(datdba) in ('shop', 'O''Neil "é"'), pg_encoding_to_char(encoding), datcollate, datctype, datconnlimit
			from pg_database where oid >= 16384 order by datname`, "t,UTF8,C,C.UTF-8,-1 t,LATIN1,C,C,-1")
		const installed = `select extname, extnamespace::regnamespace, extname = 'citext' and extversion = '1.4' from pg_extension where oid >= 16384 order by 1`
		p.expect("shop", installed, `citext,public,t cube,public,f earthdistance,public,f hstore,"""ext's""",f`)

		c.Databases["shop"] = inside.Database{Owner: owner, InitSQL: "select 1/0", Extensions: extensions{
			"citext": {Version: "1.6"}, "cube": {Drop: true}, "earthdistance": {Drop: true}, "hstore": {Schema: "public"},
		}}
		p.settle(c, ring)
		p.expect("shop", installed, "citext,public,f hstore,public,f")

		// An owner that is only implied takes nothing away, and an entry that is gone drops nothing.
		p.settle(inside.Contents{Databases: databases{"shop": {}}}, ring)
		p.expect("postgres", `select pg_get_userbyid(datdba) like 'O%' from pg_database where oid >= 16384`, "t t")

		p.connect("shop")
		p.settle(inside.Contents{Databases: databases{"shop": {Drop: true}, odd: {Drop: true}}, Roles: roles{owner: {Drop: true}}}, ring)
		p.expect("postgres", `select datname from pg_database where oid >= 16384 union all select rolname from pg_roles where rolname like 'O%'`, "")

		icu := inside.Contents{Databases: databases{"icu": {ICULocale: "en-US"}}}
		if p.major < localeProviders {
			p.apply(icu, nil, `database "icu": icuLocale needs PostgreSQL 15`)
			return
		}
		p.settle(icu, nil)
		p.expect("icu", "select 'a' < 'B'", "t")
	})
}

func TestInitSQLRunsExactlyOnce(t *testing.T) {
	eachEnd(t, func(p *primary) {
		ring := passwords{"shop": "sesame"}
		with := func(sql string) inside.Contents {
			return inside.Contents{Databases: databases{"shop": {InitSQL: "create table t (); create role once; " + sql}}}
		}
		p.apply(with("select 1/0"), ring, `database "shop": it stays closed: initSQL: division by zero`)
		p.apply(with("commit; select 1/0"), ring, `database "shop": it stays closed: initSQL: it is run in one transaction`)
		p.refuses("shop", "sesame", "shop", "too many connections")

		// The server crashes in the middle of it.
		ended := make(chan error)
		go func() {
			_, err := Apply(context.WithoutCancel(t.Context()), p.address(), with("select pg_sleep(600)"), ring)
			ended <- err
		}()
		for p.ask("postgres", "select 1 from pg_stat_activity where wait_event = 'PgSleep'") == "" {
			time.Sleep(10 * time.Millisecond)
		}
		p.Kill()
		if err := <-ended; err == nil {
			p.t.Error("a pass that was cut short gives no error")
		}
		p.start()

		p.settle(with("insert into t default values"), ring)
		p.expect("shop", "select count(*) from public.t", "1")
		p.must(p.login("shop", "sesame", "shop"))

		p.sql("postgres", "create database older connection limit 0")
		p.settle(inside.Contents{Databases: databases{"older": {InitSQL: "select 1/0"}}}, nil)
	})
}

func TestAFailingEntryHoldsUpNoOther(t *testing.T) {
	eachEnd(t, func(p *primary) {
		long := strings.Repeat("x", 64)
		p.sql("postgres", "create role locked; create role owns; create schema his authorization owns")
		p.sql("postgres", "create database latin encoding 'LATIN1' locale 'C' template template0")
		holder := p.connect("postgres")
		p.must(run(t.Context(), holder, "begin", "alter role locked createdb"))
		p.apply(inside.Contents{
			Roles: roles{
				long: {}, "nul\x00": {}, "postgres": {NoLogin: true}, "pgkeel_member": {Drop: true}, "pg_x": {}, "locked": {}, "owns": {Drop: true},
				"zed": {MemberOf: map[string]bool{"absent": true, "pgkeel_member": true, "pg_monitor": true}},
			},
			Databases: databases{
				"a": {Locale: "xx_XX"}, "latin": {Encoding: "UTF8"}, "postgres": {Drop: true},
				"b": {Extensions: extensions{"absent": {}, "citext": {}}}, "c": {Extensions: extensions{"absent": {}}, InitSQL: "select"},
			},
		}, passwords{"b": "sesame"},
			`database "a": invalid `,
			`database "b": extension "absent": the image lacks it`,
			`database "c": extension "absent": the image lacks it`,
			`database "c": it stays closed until its extensions are there`,
			`database "latin": it was created with the encoding LATIN1, which cannot change`,
			`database "postgres": it is PostgreSQL's own`,
			`role "locked": canceling statement due to lock timeout`,
			`role "nul\x00": a name has 1 to 63 bytes`,
			`role "owns": role "owns" cannot be dropped`,
			`role "pg_x": role name "pg_x" is reserved`,
			`role "pgkeel_member": names that begin with pgkeel_ are reserved`,
			`role "postgres": it is declared by spec.superuser alone`,
			`role "`+long+`": a name has 1 to 63 bytes`,
			`role "zed": memberOf "absent": role "absent" does not exist`,
			`role "zed": memberOf "pgkeel_member": names that begin`,
		)
		if answer, err := p.psql("b", "sesame", "b", "select 'a'::citext = 'A', pg_has_role('zed', 'pg_monitor', 'usage')"); answer != "t|t" {
			p.t.Errorf("the other entries give %q, %v", answer, err)
		}
	})
}

func TestWhatAnOwnerSetsInItsDatabaseDoesNotReachThePass(t *testing.T) {
	eachEnd(t, func(p *primary) {
		ring := passwords{"app": "sesame"}
		p.settle(inside.Contents{}, ring)
		_, err := p.psql("app", "sesame", "app", `create view pg_extension as select 1;
			alter database app set search_path = public, pg_catalog; alter database app set role = app;
			alter database app set statement_timeout = 1; alter database app set default_transaction_read_only = on`)
		p.must(err)
		p.settle(inside.Contents{Databases: databases{"app": {Extensions: extensions{"pageinspect": {}}}}}, ring)
		p.expect("app", "select extowner::regrole, extnamespace::regnamespace from pg_extension where extname = 'pageinspect'", "postgres,public")
	})
}
