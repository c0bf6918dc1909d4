package routine

import (
	"context"
	"fmt"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/connection"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/ledger"
)

// These declare what is inside the database.
var _ = register([]Scenario{
	{Name: "databases", Quick: true, spec: "instances: 2", play: (*scene).declareDatabases},
	{Name: "superuser", spec: "instances: 1", play: func(s *scene) {
		s.commit("superuser: {}")
		boss := s.as(inside.Superuser)
		s.awaitAnswer(boss, "SHOW is_superuser", "on")
		s.commit("superuser: null")
		s.awaitRefusal(boss, "password authentication failed")
		s.expectUndisturbed()
	}},
	{Name: "preload", spec: "instances: 2", play: func(s *scene) {
		s.rollParameter("{postgres: {preload: {pg_stat_statements: true}}, databases: {app: {extensions: {pg_stat_statements: {}}}}}")
		s.awaitValue(s.Pods(), "SELECT count(*) > 0 FROM pg_stat_statements", "t")
		s.commit("roles: {clerk: {}}")
		s.awaitAnswer(s.as("clerk"), "SELECT 1", "1")
		kept := s.superuser(s.Primary,
			"SELECT count(*) FROM regexp_matches(encode(pg_read_binary_file('pg_stat_tmp/pgss_query_texts.stat'), 'escape'), 'SCRAM-SHA-256\\$4096', 'g')")
		s.expect(kept == "0", "pg_stat_statements has kept %s verifiers", kept)
	}},
})

// as is the primary, for a client that has read the role's connection Secret.
func (s *scene) as(role string) (target ledger.Target) {
	data := s.secretData(connection.Secret(s.Cluster.Cluster, role, inside.Login{}))
	if s.Err == nil {
		target = s.Clients.At(s.Primary)
		target.User, target.Password, target.Database = string(data["username"]), string(data[names.KeyPassword]), string(data["dbname"])
	}
	return target
}

func (s *scene) awaitAnswer(target ledger.Target, sql, want string) {
	s.Await(fmt.Sprintf("%q to get %q from %q", target.User, want, sql), func(ctx context.Context) error {
		rows, err := target.Query(ctx, sql)
		if err != nil {
			return err
		}
		return unless(strings.Join(rows, " ") == want, "it gets %q", rows)
	})
}

func (s *scene) awaitRefusal(target ledger.Target, words string) {
	s.Await(fmt.Sprintf("%q to be told %q", target.User, words), func(ctx context.Context) error {
		_, err := target.Query(ctx, "SELECT 1")
		return unless(err != nil && strings.Contains(err.Error(), words), "its query gives: %v", err)
	})
}

func (s *scene) declareDatabases() {
	const (
		odd      = `O'Neil "é"; --`
		database = `"it's a \"db\""`
		rows     = "SELECT count(*) FROM words WHERE word = 'FIRST'"
	)
	late := s.Cluster.Name + "-late"
	s.commit(fmt.Sprintf(`databases:
  app: {}
  %s: {owner: %q, extensions: {citext: {}}, initSQL: "CREATE TABLE words (word citext); GRANT ALL ON words TO public; INSERT INTO words VALUES ('first'); SELECT 1/0"}
roles:
  readers: {noLogin: true, memberOf: {pg_read_all_data: true}}
  clerk: {connectionLimit: 5, memberOf: {readers: true}, password: {secret: %s}}
`, database, odd, late))
	s.said("initSQL", "division by zero")
	s.awaitRefusal(s.as(odd), "too many connections")

	// The mark of a database that is not yet open outlives the primary.
	s.Crash()
	s.AwaitMove()
	s.Settle()
	s.commit(fmt.Sprintf(`databases: {%s: {initSQL: "CREATE TABLE words (word citext); GRANT ALL ON words TO public; INSERT INTO words VALUES ('first')"}}`, database))
	s.awaitAnswer(s.as(odd), rows, "1")
	s.operate(api.Switchover)
	s.Settle()
	s.awaitAnswer(s.as(odd), rows, "1")

	s.secret(late, map[string]string{names.KeyPassword: `sesame's "\`})
	clerk := s.as("clerk")
	s.awaitAnswer(clerk, "SELECT pg_has_role('pg_read_all_data', 'usage')", "t")
	s.commit("roles: {clerk: {createDB: true, memberOf: {readers: false}}}")
	s.awaitAnswer(clerk, "SELECT rolcreatedb AND NOT pg_has_role('readers', 'member') FROM pg_roles WHERE rolname = current_user", "t")

	const left = "SELECT count(*) FROM (SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles) n WHERE datname ~ '^(it|clerk|readers)'"
	s.commit(fmt.Sprintf("{databases: {%s: null}, roles: {readers: null, clerk: {memberOf: null}}}", database))
	s.Hold(temptation)
	s.awaitValue(s.Pods(), left, "3")
	s.commit(fmt.Sprintf("{databases: {%s: {drop: true}}, roles: {clerk: {drop: true, createDB: null, connectionLimit: null, password: null}}}", database))
	s.awaitValue(s.Pods(), left, "1")
	s.AwaitHealth("to warn of no entry", func(h api.Health) bool { return !strings.Contains(strings.Join(h.Warnings, ""), `"`) })
}
