package admit

import (
	"fmt"
	"strings"
	"testing"
)

const store = "backup: {url: s3://b/pg"

func with(fields string) []string { return []string{"spec: {", "spec: {" + fields + ", "} }

func many(n int, entry string) string {
	var all []string
	for i := range n {
		all = append(all, fmt.Sprintf(entry, i))
	}
	return "{" + strings.Join(all, ", ") + "}"
}

func TestGoodFields(t *testing.T) {
	for _, fields := range []string{
		store + "}",
		`backup: {url: "azblob://c/a/b/", endpoint: "http://[::1]:10000/account", schedule: "@daily", verify: "0 4 * * sun", timeZone: Asia/Tokyo, keep: 36h}`,
		store + `, endpoint: "https://s3.example.com:9000/", pathStyle: false, ca: {secret: minio-ca}, credentials: {secret: s3, idKey: id}}`,
		store + `}, restore: {cluster: shop, namespace: test, time: "2030-01-01T00:00:00+01:00"}`,
		store + `}, restore: {cluster: shop, store: {url: "gs://old"}, point: "before the move", life: 7001-a1}`,
		"import: {method: physical, host: shop-rw.old.svc, certificate: old-replication, ca: {secret: old-ca}, sslMode: verify-ca}",
		`roles: {"O'Brien; --": {}, "Ünï code": {memberOf: {pg_monitor: true}}, ca: {}, a_b: {}, a-b: {}}, databases: {"my db": {}, pg_x: {owner: postgres}}`,
		"roles: {app: {password: {secret: shop-app}}, b: {password: {secret: shop-app}}}, superuser: {}",
		"databases: {postgres: {extensions: {pg_cron: {}, uuid-ossp: {version: '1.1'}}}, old: {drop: true}}, roles: {old: {drop: true}}",
		`pooler: {image: "pgbouncer:1", parameters: {max_client_conn: 500}, resources: {limits: {memory: 32Mi}}}, services: {db: {to: pooler}}`,
		"tls: {secret: shop-server-tls}, networkPolicy: {clients: {a: {cidr: 10.0.0.0/8}, b: {namespace: web}}}, serviceAccountName: db",
		"env: {A: {secret: gpg-keyring, key: a}}",
	} {
		good(t, with(fields)...)
	}
}

func TestBadFields(t *testing.T) {
	for fields, want := range map[string]string{
		"backup: {}":                                "backup.url: is required",
		"backup: {url: bucket}":                     "backup.url: must be s3://",
		"backup: {url: 'file:///var/lib'}":          "backup.url: must be s3://",
		"backup: {url: 's3://id:hunter2@b'}":        "backup.url: must hold no credentials",
		"backup: {url: 's3://b?endpoint=hunter2'}":  "backup.url: must have no query",
		"backup: {url: 's3://minio:9000/b'}":        "backup.url: must begin with the bucket",
		"backup: {url: 's3://b/a/../c'}":            "backup.url: must have a path of plain",
		"backup: {url: 's3://b/a%2Fb'}":             "backup.url: must have a path of plain",
		"backup: {url: 's3://b//a'}":                "backup.url: must have a path of plain",
		"backup: {destinationPath: x}":              "backup.destinationPath: unknown field; did you mean url?",
		store + ", endpiont: x}":                    "backup.endpiont: unknown field; did you mean endpoint?",
		store + ", endpoint: 'minio:9000'}":         "backup.endpoint: must be a URL",
		store + ", endpoint: 'https://a#.b.com'}":   "backup.endpoint: must have no query",
		store + ", endpoint: 'https://a:70000'}":    "backup.endpoint: must name a host",
		store + ", region: a.example.com/}":         "backup.region: must be",
		store + ", schedule: '0 0 2 * * *'}":        "backup.schedule: the schedule has six fields",
		store + ", verify: '0 0 1 * 1'}":            "backup.verify: the schedule names both",
		store + ", timeZone: CEST}":                 `backup.timeZone: "CEST" is not`,
		store + ", keep: 1m}":                       "backup.keep: it must be",
		store + ", credentials: {}}":                "backup.credentials.secret: must be the name",
		store + ", ca: {secret: shop-ca}}":          "backup.ca.secret: is a Secret in which",
		store + "}, restore: {cluster: shop}":       "restore.cluster: is this cluster",
		store + "}, restore: {cluster: a, lsn: x}":  "restore.lsn: must be a position",
		store + "}, restore: {cluster: a, life: x}": "restore.life: must be one of",
		"restore: {cluster: a}":                     "restore.store: is required",
		"restore: {cluster: a, store: {url: x}}":    "restore.store.url: must be",
		"restore: {targetTime: a}":                  "restore.targetTime: unknown field; did you mean time?",
		"restore: {cluster: a}, import: {}":         "import: cannot be given together",

		store + "}, restore: {cluster: shop, store: {url: 's3://b/pg/'}}": "restore.cluster: is this cluster",
		store + ", credentials: {secret: cart-ca, idKey: ca.key}}":        "backup.credentials.idKey: is where pgkeel keeps",
		"import: {host: a}":                                                      "import.method: must be physical or logical",
		"import: {method: logical, host: /run/pgkeel}":                           "import.host: must be one host",
		"import: {method: logical, host: 'a,b'}":                                 "import.host: must be one host",
		"import: {method: logical, host: shop-rw.prod}":                          "import.host: is a Service of this very",
		"import: {method: logical, host: a, sslMode: verify-full}":               "import.sslMode: needs a ca",
		"import: {method: logical, host: a, certificate: shop-tls}":              "import.certificate: is a Secret in which",
		"import: {method: logical, host: a, password: {secret: shop-app}}":       `import.password.secret: is also the Secret that pgkeel writes for "app"`,
		"roles: {a: {password: {secret: cart-keyring, key: keyring.json}}}":      "roles.a.password.key: is where pgkeel keeps",
		"env: {A: {secret: cart-keyring, key: keyring.json}}":                    "env.A: cannot read",
		"roles: {" + strings.Repeat("é", 32) + ": {}}":                           "roles." + strings.Repeat("é", 32) + ": is longer than",
		"roles: " + many(maxRoles+1, "r%d: {}"):                                  "roles: has more than 200",
		"databases: {a: {initSQL: " + strings.Repeat("x", maxInitSQL+1) + "}}":   "databases.a.initSQL: must be text of up to 64 KiB",
		"databases: {a: {owner: b}}, roles: {b: {drop: true}}":                   `databases.a.owner: "b" is to be dropped`,
		"pooler: {image: a, parameters: {auth_type: trust}}":                     "pooler.parameters.auth_type: ",
		"pooler: {image: a, parameters: {max_client_conn: \"1\\nauth_type=x\"}}": "pooler.parameters.max_client_conn: ",

		`roles: {"a\0": {}}`:                            "roles.a\x00: must be UTF-8",
		"roles: {pg_a: {}}":                             "roles.pg_a: is reserved",
		"roles: {pgkeel_member: {}}":                    "roles.pgkeel_member: is reserved",
		"roles: {postgres: {}}":                         "roles.postgres: is the superuser",
		"roles: {public: {}}":                           "roles.public: is a name that",
		"roles: {app: {drop: true}}":                    "roles.app.drop: cannot be set",
		"roles: {a: {memberOf: {pgkeel_pooler: true}}}": "roles.a.memberOf.pgkeel_pooler: is reserved",
		"roles: {a: {memberOf: [b]}}":                   "roles.a.memberOf: must be a map of names",
		"roles: {a: {pasword: {}}}":                     "roles.a.pasword: unknown field; did you mean password?",
		"roles: {a: {connectionSecret: shop-app}}":      "roles.app.connectionSecret: would be shop-app",
		"roles: {a: {connectionSecret: cart-tls}}":      "roles.a.connectionSecret: would be cart-tls",
		"roles: [a]":                                    "roles: must be a map by name",
		"superuser: true":                               "superuser: must be a map; write {}",
		"databases: {template1: {}}":                    "databases.template1: is one of",
		"databases: {postgres: {drop: true}}":           "databases.postgres: is the database that",
		"databases: {pg_a: {}}":                         `databases.pg_a.owner: "pg_a" is reserved`,
		"databases: {a: {extensions: {../x: {}}}}":      "databases.a.extensions.../x: is not the name",
		"databases: {a: {locale: 'a b'}}":               "databases.a.locale: must be",
		"tls: {secret: shop-tls}":                       "tls.secret: is a Secret in which",
		"services: {shop-rw: {}}":                       "services.shop-rw: is the name of one",
		"services: {a: {to: pooler}}":                   "services.a.to: needs spec.pooler",
		"services: {a: {type: Headless}}":               "services.a.type: must be ClusterIP, NodePort",
		"services: {a: {hosts: {'a b': true}}}":         "services.a.hosts.a b: is not a DNS name",
		"services: {a: {sourceRanges: {'::/0': true}}}": "services.a.sourceRanges.::/0: restricts only",
		"secretLabels: {pgkeel.dev/cluster: a}":         "secretLabels.pgkeel.dev/cluster: is set by",
		"pooler: {}":                                    "pooler.image: must name",
		"serviceAccountName: A":                         "serviceAccountName: must be",

		"services: {a: {type: LoadBalancer, sourceRanges: {10.0.0.0/8: false}}}": "services.a.sourceRanges: are all false",
		"pooler: {image: a, labels: {pgkeel.dev/role: primary}}":                 "pooler.labels.pgkeel.dev/role: is set by",
		"networkPolicy: {clients: {a: {cidr: 10.0.0.1/8}}}":                      "networkPolicy.clients.a.cidr: must start at the range's first address: 10.0.0.0/8",
	} {
		if _, errs := Cluster(parse(t, shop, with(fields)...)); !strings.HasPrefix(errs.String(), "spec."+want) || strings.Contains(errs.String(), "hunter2") {
			t.Errorf("%.100s: got %q, want %q", fields, errs, want)
		}
	}
}

func TestWhatAnInstanceCannotKeepIsRefused(t *testing.T) {
	entry := "d%d: {initSQL: " + strings.Repeat("x", maxInitSQL) + "}"
	good(t, with("databases: "+many(3, entry))...)
	if _, errs := Cluster(parse(t, shop, with("databases: "+many(4, entry))...)); !strings.Contains(errs.String(), "an instance keeps 200") {
		t.Errorf("got %q", errs)
	}
}

func TestPreloadAddsToTheParameter(t *testing.T) {
	postgres := good(t, "parameters: {}", `parameters: {archive_timeout: 5min, Shared_Preload_Libraries: "z, b"}, preload: {b: true, a: true, c: false}`).Spec.Postgres
	if got := postgres.Settings()["shared_preload_libraries"]; got != "z,b,a" {
		t.Errorf("got %q", got)
	}
	for _, name := range []string{"../x", "$libdir/x", "a,b"} {
		if _, errs := Cluster(parse(t, shop, "parameters: {}", "preload: {'"+name+"': true}")); !strings.Contains(errs.String(), "without a path") {
			t.Errorf("%s: got %q", name, errs)
		}
	}
}

func TestBoundsOnWhereDataGoes(t *testing.T) {
	bounds := Bounds{
		Namespaces: []string{"prod"}, Images: []string{"postgres:*"},
		Endpoints: []string{"https://*.example.com", "s3://acme-*"}, ImportHosts: []string{"*.old.svc"},
	}
	for fields, want := range map[string]string{
		store + ", endpoint: 'https://s3.example.com/'}":             "",
		store + ", endpoint: 'https://other.test/s3.example.com'}":   "spec.backup.endpoint",
		"backup: {url: 's3://acme-a', endpoint: 'https://a.test'}":   "spec.backup.endpoint",
		"backup: {url: 's3://acme-a/b/c'}":                           "",
		store + "}":                                                  "spec.backup.url",
		"restore: {cluster: a, store: {url: 'gs://acme-a'}}":         "spec.restore.store.url",
		"import: {method: logical, host: DB.old.svc}":                "",
		"import: {method: logical, host: db.old.svc.elsewhere.test}": "spec.import.host",
		"pooler: {image: pgbouncer}":                                 "spec.pooler.image",
	} {
		if got, _, _ := strings.Cut(bounds.Check(good(t, with(fields)...)).String(), ":"); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}
