package importer

import (
	"strconv"
	"testing"

	"github.com/pgkeel/pgkeel/policy/origin"
	"github.com/pgkeel/pgkeel/test/pgdata"
)

const (
	odd = `we"ird's db=\é`

	allRoles = `select rolname, rolsuper, rolcreatedb, rolcanlogin, rolconnlimit, rolpassword, pg_has_role(oid, 'staff', 'member')
		from pg_authid where rolname !~ '^(pg|postgres$)' order by 1`
	allDatabases = `select datname, pg_get_userbyid(datdba), encoding, datcollate, datctype, datistemplate,
		array(select a::text from unnest(datacl) a where datname <> 'postgres' order by 1),
		(select setconfig from pg_db_role_setting where setdatabase = d.oid) from pg_database d where datname <> 'template0' and datallowconn order by 1`
)

func (e *elsewhere) furnish() {
	e.sql("shop", "create role staff", "create role bob login createdb connection limit 3 in role staff",
		"set password_encryption = md5", "alter role bob password 'old'",
		`create database "we""ird's db=\é" owner bob encoding 'LATIN1' locale 'C' template template0`,
		"revoke all on database shop from public", "grant connect on database shop to staff", "grant select on ledger to staff",
		"create extension citext", "create database shut allow_connections false",
		"drop database postgres", "create database postgres locale 'C' template template0",
		"create tablespace far location '"+pgdata.Dir(e.t)+"'", "create table far tablespace far as select lo_from_bytea(0, 'large') o")
	e.sql(odd, "create table t as select 'é' v")
	e.sql("postgres", "create table t as select 1 v", `alter database "we""ird's db=\é" set default_transaction_read_only = on`)
}

func TestACopyToANewerVersionUnderWrites(t *testing.T) {
	e := newElsewhere(t, pgdata.Oldest, "postgres")
	e.furnish()
	before := e.write()()
	m := e.move(origin.Logical, pgdata.Newest)
	m.start()
	m.await("copying database")
	m.kill()
	m.start()

	d := m.finish()
	d.expect("shop", "select count(*) = max(n), max(n) >= "+strconv.FormatInt(before, 10)+" from ledger", "t,t")
	d.expect("shop", "select has_table_privilege('bob', 'ledger', 'select'), 'a'::citext = 'A', encode(lo_get(o), 'escape') from far", "t,t,large")
	d.expect("shop", "select count(*) from pg_stats where tablename = 'ledger'", "1")
	d.expect(odd, "table t", "é")
	d.expect("postgres", "table t", "1")
	d.expect("shop", allRoles, e.ask("shop", allRoles))
	d.expect("shop", allDatabases, e.ask("shop", allDatabases))
	for _, words := range []string{"was written to during the copy", `"bob" have MD5 passwords`, `"shut" allow no connections`, "read-only by default"} {
		if !m.noted(words) {
			t.Errorf("no note says %q: %q", words, m.result.Notes)
		}
	}
}

func TestACopyOfAQuietSourceWithAnotherFounder(t *testing.T) {
	e := newElsewhere(t, pgdata.Newest-1, "admin")
	e.furnish()
	e.sql("shop", "create role pgkeel_member login replication")
	e.move(origin.Logical, pgdata.Oldest).refused("the image has the older 14")
	m := e.move(origin.Logical, pgdata.Newest)
	m.Source.User, m.Keys.Password = "shop", "sesame"
	m.refused(`"shop" is no superuser`)

	m.Source.User, m.Keys.Password = "admin", password
	m.Parameters = map[string]string{"shared_preload_libraries": "absent"}
	m.refused(`could not access file "absent"`)
	m.Parameters = nil
	m.start()
	d := m.finish()
	d.expect("shop", allRoles, e.ask("shop", allRoles))
	if m.noted("written to") {
		t.Errorf("the notes are %q", m.result.Notes)
	}
}
