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
		{"spec: {", "spec: {Instances: 2, backup: {}, ", "spec.Instances: unknown field; spec.backup: unknown field"},
		{"spec: {", "name: x, spec: {", "name: unknown field"},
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
		restart_after_crash primary_conninfo recovery_target_time archive_library restore_command listen_addresses port
		unix_socket_directories ssl ssl_key_file ssl_crl_dir ssl_passphrase_command hba_file data_directory log_directory include
		include_if_exists wal_retrieve_retry_interval wal_receiver_create_temp_slot allow_alter_system logging_collector
		data_sync_retry basebackup_to_shell.command`) {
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
		{"1Gi", "1G", "cannot shrink"},
		{"1Gi", "1Gi, class: x", "cannot change"},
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
		{"switchover", "destroy", "spec.action: destroy is not available"},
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
