package admit

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
)

func parse(t *testing.T, text string, edits ...string) (doc Document) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(strings.NewReplacer(edits...).Replace(text)), &doc); err != nil {
		t.Fatal(err)
	}
	return doc
}

const shop = `{apiVersion: pgkeel.dev/v1, kind: PostgresCluster, metadata: {name: shop, namespace: prod},
  spec: {postgres: {image: "postgres:18", parameters: {}}, storage: {size: 1Gi}}, status: {anything: 1}}`

func good(t *testing.T, edits ...string) *api.PostgresCluster {
	t.Helper()
	cluster, errs := Cluster(parse(t, shop, edits...))
	if errs != nil {
		t.Fatalf("%q: %s", edits, errs)
	}
	return cluster
}

func TestDefaultsAndValues(t *testing.T) {
	spec := good(t, "parameters: {}", "parameters: {a: 100000000000, b: 0.9, c: true, d: off, e.f: it's, wal_level: Logical, hot_standby_feedback: on}").Spec
	if *spec.Instances != 3 || spec.FailureTimeout.Duration != 1500*time.Millisecond || spec.RebuildAfter.Duration != 5*time.Minute {
		t.Errorf("defaults: %+v", spec)
	}
	want := map[string]api.Value{"a": "100000000000", "b": "0.9", "c": "on", "d": "off", "e.f": "it's", "wal_level": "Logical", "hot_standby_feedback": "on"}
	if !reflect.DeepEqual(spec.Postgres.Parameters, want) {
		t.Errorf("parameters: %v", spec.Postgres.Parameters)
	}
	if n := *good(t, "spec: {", "spec: {instances: 0, ").Spec.Instances; n != 0 {
		t.Errorf("0 instances became %d", n)
	}
	good(t, "postgres:18", "registry.example.com:5000/team/db:2.1")
	good(t, "postgres:18", "postgres:5000/db")
}

func TestFaults(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{"spec: {", "spec: {instances: 10, ", "spec.instances: must be from 0 to 9"},
		{"spec: {", "spec: {instances: -1, ", "spec.instances: must be from 0 to 9"},
		{"spec: {", "spec: {instances: 2.5, ", "spec.instances: must be a whole number"},
		{"spec: {", "spec: {Instances: 2, bootstrap: {}, ", "spec.Instances: unknown field; did you mean instances?; spec.bootstrap: unknown field"},
		{"spec: {", "name: x, spec: {", "name: unknown field; did you mean metadata.name?"},
		{"spec: {", "spec: {failureTimeout: 2, ", "spec.failureTimeout: must be a duration"},
		{"spec: {", "spec: {failureTimeout: 1ms, ", "spec.failureTimeout: must be from"},
		{"spec: {", "spec: {rebuildAfter: 0s, ", "spec.rebuildAfter: must be from"},
		{"spec: {", "spec: {resources: {limits: {memory: 512m}}, ", "spec.resources.limits.memory: must be at least"},
		{"spec: {", "spec: {resources: {limits: {cpu: 1}, requests: {cpu: 2}}, ", "spec.resources.requests.cpu: must not exceed"},
		{"name: shop", "name: 1shop", "metadata.name: must be"},
		{"name: shop", "name: " + strings.Repeat("a", MaxName+1), "metadata.name: has 53 characters"},
		{"name: shop", "name: shop, labels: {a: 1}", "metadata.labels.a: must be text"},
		{"postgres:18", "postgres:13.4", "spec.postgres.image: must be PostgreSQL 14 to 18"},
		{"postgres:18", "postgres 18", "spec.postgres.image: must name an image"},
		{"size: 1Gi", "size: 20", "spec.storage.size: must be from"},
		{"size: 1Gi", "size: 20GB", "spec.storage.size: must be a quantity"},
		{"size: 1Gi", `size: "1e-999999999"`, "spec.storage.size: must be a quantity"},
		{"{size: 1Gi}", "1Gi", "spec.storage: must be a map"},
		{"size: 1Gi", "size: 1Gi, class: a, provisioner: b", "spec.storage.provisioner: cannot be given together"},
		{"size: 1Gi", "size: 1Gi, maxSize: 1G", "spec.storage.maxSize: must be from the size"},
		{"size: 1Gi", "size: 1Gi, wal: {}", "spec.storage.wal.size: is required"},
		{"spec: {", "spec: {whenRemoved: delete, ", "spec.whenRemoved: must be"},
		{"spec: {", `spec: {maintenance: {a: {schedule: "0 2 * * *"}}, `, "spec.maintenance.a: needs a length"},
		{"spec: {", `spec: {maintenance: {a: {schedule: "0 2 * * *", length: 200h}}, `, "spec.maintenance.a: needs a length"},
		{"spec: {", `spec: {maintenance: {a: {schedule: "0 2 30 2 *", length: 1h}}, `, "spec.maintenance.a: the schedule names a day"},
		{"spec: {", "spec: {labels: {pgkeel.dev/role: primary}, ", "spec.labels.pgkeel.dev/role: is set by"},
		{"spec: {", "spec: {labels: {controller-revision-hash: a}, ", "spec.labels.controller-revision-hash: is set by"},
		{"spec: {", "spec: {annotations: {pgkeel.dev/owner: a}, ", "spec.annotations.pgkeel.dev/owner: is set by"},
		{"spec: {", "spec: {nodeSelector: {a: b c}, ", "spec.nodeSelector.a: is not a valid"},
		{"spec: {", "spec: {env: {PGKEEL_POD: {value: a}}, ", "spec.env.PGKEEL_POD: cannot be set"},
		{"spec: {", "spec: {env: {LD_PRELOAD: {value: a}}, ", "spec.env.LD_PRELOAD: cannot be set"},
		{"spec: {", "spec: {env: {PATH: {value: a}}, ", "spec.env.PATH: cannot be set"},
		{"spec: {", "spec: {env: {A: {secret: cart-ca, key: ca.key}}, ", "spec.env.A: cannot read"},
		{"spec: {", "spec: {env: {A: {secret: a}}, ", "spec.env.A: needs the key"},
		{"spec: {", "spec: {env: {A: {secret: a, key: b, value: c}}, ", "spec.env.A: takes one of"},
		{"spec: {", "spec: {tolerations: [{key: a}], ", "spec.tolerations: must be a map"},
		{"spec: {", "spec: {tolerations: {a: {key: a, effect: Never}}, ", "spec.tolerations.a: effect must be"},
		{"spec: {", "spec: {tolerations: {a: {value: a}}, ", "spec.tolerations.a: needs a key"},
		{"spec: {", "spec: {priorityClassName: system-node-critical, ", "spec.priorityClassName: cannot be"},
		{"spec: {", "spec: {imagePullSecrets: {a: b}, ", "spec.imagePullSecrets.a: must be true or false"},
		{"spec: {", "spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topology: a}]}}, ",
			"spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution.0.topology: unknown field"},
		{"parameters: {}", "parameters: {a: null}", "spec.postgres.parameters.a: has no value"},
		{"parameters: {}", "parameters: {a: [b]}", "spec.postgres.parameters.a: must be text"},
		{"parameters: {}", `parameters: {a: "b\nfsync = off"}`, "spec.postgres.parameters.a: must hold no line breaks"},
		{"parameters: {}", `parameters: {"a = b": c}`, "spec.postgres.parameters.a = b: is not the name"},
		{"parameters: {}", "parameters: {JIT: on, jit: off}", "spec.postgres.parameters.jit: is the same setting as JIT"},
		{"parameters: {}", "parameters: {wal_level: minimal}", "spec.postgres.parameters.wal_level: must be replica or logical"},
		{"parameters: {}", "parameters: {max_wal_senders: 0}", "spec.postgres.parameters.max_wal_senders: must be a number from"},
		{"parameters: {}", "parameters: {shared_preload_libraries: /tmp/x}", "spec.postgres.parameters.shared_preload_libraries: must name libraries"},
	} {
		if cluster, errs := Cluster(parse(t, shop, test.old, test.new)); cluster != nil || !strings.HasPrefix(errs.String(), test.want) {
			t.Errorf("%s: got %q, want %q", test.new, errs, test.want)
		}
	}
}

func TestForbiddenParameters(t *testing.T) {
	for name := range strings.FieldsSeq(`synchronous_commit Synchronous_Standby_Names FSYNC full_page_writes wal_log_hints hot_standby
		restart_after_crash primary_conninfo recovery_target_time archive_library archive_mode archive_command restore_command listen_addresses port
		unix_socket_directories ssl ssl_key_file ssl_crl_dir ssl_passphrase_command hba_file data_directory log_directory include
		include_if_exists wal_retrieve_retry_interval wal_receiver_create_temp_slot allow_alter_system logging_collector
		sync_replication_slots synchronized_standby_slots data_sync_retry basebackup_to_shell.command`) {
		if _, errs := Cluster(parse(t, shop, "parameters: {}", "parameters: {"+name+": x}")); !strings.Contains(errs.String(), name+": cannot be set") {
			t.Errorf("%s: got %q", name, errs)
		}
	}
}

func TestChangesAndBounds(t *testing.T) {
	bounds := Bounds{Namespaces: []string{"prod"}, Images: []string{"postgres:*"}, Provisioners: []string{"a"}}
	for _, test := range []struct{ old, new, want string }{
		{"1Gi", "1024Mi", ""},
		{"1Gi", "2Gi", ""},
		{"postgres:18", "postgres:18.2-trixie", ""},
		{"1Gi", "1G, class: x, wal: {size: 1Gi}", ""},
		{"postgres:18", "postgres:17", "cannot open the data"},
		{"prod", "test", "not among the chart's namespaces"},
		{"postgres:18", "other:1", "not among the chart's allowed images"},
		{"1Gi", "1Gi, provisioner: b", "not among the chart's allowed provisioners"},
	} {
		next := good(t, test.old, test.new)
		got := append(bounds.Check(next), Change(good(t).Spec, next.Spec)...).String()
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", test.new, got, test.want)
		}
	}
}

func TestOperations(t *testing.T) {
	const move = `{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: move, namespace: prod},
  spec: {cluster: shop, action: switchover, instance: shop-1, expires: "2030-01-01T00:00:00Z"}}`
	id := func(edits ...string) string {
		op, errs := Operation(parse(t, move, edits...))
		if errs != nil {
			t.Fatal(errs)
		}
		return op.Request().ID
	}
	if id() != id(", namespace: prod", "", "cluster: shop", "cluster: prod/shop", "00:00:00Z", "01:00:00+01:00") || id() == id("move", "again") {
		t.Error("the ID does not follow the meaning")
	}
	for _, test := range []struct{ old, new, want string }{
		{"switchover", "backup", "spec.instance: cannot be given"},
		{"switchover, instance: shop-1", "restore, target: {point: a}", "spec.token: is required"},
		{"switchover, instance: shop-1", "restore, token: t, target: {point: a, lsn: 0/1}", "spec.target: takes one of"},
		{"switchover, instance: shop-1", "restore, token: t, target: {time: yesterday}", "spec.target.time: must be a time"},
		{"switchover, instance: shop-1", "cutover, target: {point: a}", "spec.target: is for restore only"},
		{"switchover, instance: shop-1", "rebuild", "spec.instance: is required"},
		{"switchover, instance: shop-1", "destroy", "spec.token: is required"},
		{"switchover", "destroy, token: t", "spec.instance: cannot be given"},
		{"switchover", "promote, token: t", "spec.poweredOff: is required"},
		{"switchover", "promote, token: t, poweredOff: [shop-1]", "spec.instance: cannot be one that is powered off"},
		{"switchover", "promote, token: t, poweredOff: [n1]", "spec.poweredOff: must be pods"},
		{"switchover", "restart, poweredOff: [shop-0]", "spec.poweredOff: is for promote only"},
		{"switchover", "restart, token: t", "spec.token: is for restore, promote and destroy only"},
		{"switchover", "swichover", "spec.action: must be switchover"},
		{"shop-1", "cart-1", "spec.instance: must be a pod"},
		{"shop-1", "shop--1", "spec.instance: must be a pod"},
		{`"2030-01-01T00:00:00Z"`, "null", "spec.expires: is required"},
		{"2030-01-01T00:00:00Z", "1h", "spec.expires: must be a time"},
		{"cluster: shop", "cluster: test/shop", "spec.cluster: names another namespace"},
	} {
		if _, errs := Operation(parse(t, move, test.old, test.new)); !strings.HasPrefix(errs.String(), test.want) {
			t.Errorf("%s: got %q, want %q", test.new, errs, test.want)
		}
	}
}

func TestAWALVolumeStays(t *testing.T) {
	if got := Change(good(t, "1Gi", "1Gi, wal: {size: 1Gi}").Spec, good(t).Spec).String(); !strings.HasPrefix(got, "spec.storage.wal: cannot be removed") {
		t.Errorf("got %q", got)
	}
}

func TestHBA(t *testing.T) {
	for line, want := range map[string]string{
		"hostssl app,reports +readers 10.0.0.0/8 scram-sha-256": "",
		"host\tall all  all reject":                             "",
		"hostnossl app app ::1/128 md5":                         "",
		"hostssl app app samenet password":                      "",
		"host app app all password":                             "method",
		"host all all all trust":                                "method",
		"host all all all ldap":                                 "method",
		"local all all all md5":                                 "must start with",
		"include /etc/passwd":                                   "five fields",
		"host all all all md5 map=x":                            "five fields",
		"host all all all reject\nhost all all all trust":       "one line",
		"host @dbs all all md5":                                 "plain names",
		"host all app,@users all md5":                           "plain names",
		"host all app, all md5":                                 "plain names",
		"host all a#b all md5":                                  "plain names",
		"host all all db.example.com md5":                       "address",
		"host all all 10.0.0.1 md5":                             "address",
	} {
		if got := hbaFault("rule", line); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
