package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	openapi "k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/scaffold"
)

func TestInitGivesARepositoryThatWorks(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	p.want(2, "init fleet --cluster Prod/shop", "metadata.namespace: must be")
	p.want(0, "init fleet --cluster no/shop --path db/live --remote https://me:hunter2@git.example.com/fleet.git", "wrote bases/shop/cluster.yaml")
	p.dir = p.path("fleet")
	p.want(0, "validate", "no/shop: valid")
	p.want(2, "init db", "run init at its root")

	chart, err := filepath.Abs("../../charts/pgkeel")
	check(t, err)
	contains(t, p.tool("helm", "template", chart, "--values", ".pgkeel/values.yaml"), "https://git.example.com/fleet.git", "db/live", "!hunter2")

	// The values bound what validate lets pass, also when it is pointed at the root.
	overlay := "db/live/no/shop/kustomization.yaml"
	p.write(overlay, strings.Replace(p.read(overlay), `"no"`, "staging", 1))
	p.want(1, "validate .", "staging is not among the chart's namespaces")
}

func TestInitOverwritesNothingOfThePersons(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	p.git("init", "--initial-branch=trunk")
	p.write("bases/app/cluster.yaml", "mine")
	p.want(2, "init", "bases/app/cluster.yaml exists already")
	p.want(0, "init --cluster prod/shop")
	contains(t, p.read(".pgkeel/values.yaml"), "branch: trunk")

	p.write("bases/shop/cluster.yaml", "edited")
	p.write(".pgkeel/schema.json", "old")
	p.want(0, "init --cluster prod/shop", "nothing else was touched")
	contains(t, p.read("bases/app/cluster.yaml")+p.read("bases/shop/cluster.yaml")+p.read(".pgkeel/schema.json"), "mineedited{")
}

func TestKustomizeFindsImagesAndGeneratedNames(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	p.want(0, "init")
	base, overlay := "bases/app/cluster.yaml", "clusters/prod/app/kustomization.yaml"
	p.write(base, p.read(base)+"  env:\n    API_KEY: {secret: keys, key: api}\n    REGION: {configMap: site, key: region}\n"+
		"  roles: {wiki: {password: {secret: wiki}}, '7': {password: {secret: wiki}}}\n"+
		"  backup: {url: s3://b, credentials: {secret: s3}}\n  pooler: {image: pgbouncer}\n")
	p.write(overlay, p.read(overlay)+`images: [{name: postgres, newTag: "18.1"}, {name: pgbouncer, newTag: "1.24"}]
secretGenerator: [{name: keys, literals: [api=one]}, {name: wiki, literals: [password=a]}, {name: s3, literals: [a=b]}]
configMapGenerator: [{name: site, literals: [region=north]}]
`)
	p.want(0, "validate", "spec.env.API_KEY.secret: kustomize would put no generated name here; run pgkeel init",
		"spec.roles.wiki.password.secret: kustomize", "!spec.backup")
	p.want(0, "init")
	p.want(0, "validate", "!warning")
	names := []string{"image: postgres:18.1", "secret: keys-", "configMap: site-", "secret: wiki-", "secret: s3-", "image: pgbouncer:1.24"}
	p.want(0, "render", names...)
	contains(t, p.tool("kubectl", "kustomize", filepath.Dir(overlay)), names...)
}

func TestTheSchemaAgreesWithValidate(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	out, _, _ := p.try("schema")
	var schema openapi.Schema
	check(t, json.Unmarshal([]byte(out), &schema))
	for text, good := range map[string]bool{
		spec(): true,
		spec(`18"`, `18", parameters: {a.b: 1, jit: off, work_mem: 8MB}`):                                                                    true,
		spec("instances: 3", "resources: {limits: {cpu: 0.5, memory: 1Gi}}"):                                                                 true,
		spec("instances: 3", "tolerations: {db: {key: db, operator: Exists}}"):                                                               true,
		spec("instances: 3", `maintenance: {night: {schedule: "0 2 * * *", length: 1h}}`):                                                    true,
		spec("instances: 3", `maintenance: {night: {schedule: "0 2 * * *", length: 1h, tz: a}}`):                                             false,
		spec("instances: 3", "backup: {url: s3://b, credentials: {secret: a}}\n  restore: {cluster: a, time: '2030-01-01T00:00:00Z'}"):       true,
		spec("instances: 3", "roles: {a: {password: {secret: a}}}\n  superuser: {}\n  pooler: {image: a, parameters: {max_client_conn: 9}}"): true,
		spec("instances: 3", "roles: {a: {login: true}}"):                                                                                    false,
		spec("instances: 3", "import: {method: copy, host: a}"):                                                                              false,

		spec("size", "szie"):                 false,
		spec("instances: 3", "replicas: 3"):  false,
		spec("3", "10"):                      false,
		spec("1Gi", "1GB"):                   false,
		spec("/v1", "/v2"):                   false,
		spec("  storage: {size: 1Gi}\n", ""): false,
	} {
		var doc any
		check(t, yaml.Unmarshal([]byte(text), &doc))
		p.write("shop.yaml", text)
		_, errs, code := p.try("validate")
		if err := validate.AgainstSchema(&schema, doc, strfmt.Default); (err == nil) != good || (code == 0) != good {
			t.Errorf("%s\nthe schema says %v, and validate %q; want good = %t", text, err, errs, good)
		}
	}
}

func TestTheSchemaOfOperationsAgreesWithAdmit(t *testing.T) {
	t.Parallel()
	out, _, _ := newPerson(t, t.TempDir()).try("schema", "--kind=Operation")
	var schema openapi.Schema
	check(t, json.Unmarshal([]byte(out), &schema))
	for field := range reflect.TypeFor[api.OperationSpec]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); schema.Properties["spec"].Properties[name].Type == nil {
			t.Errorf("the schema lacks %s", name)
		}
	}
	for fields, good := range map[string]bool{
		"action: backup": true, "action: restore, token: t, target: {lsn: 0/1}": true, "action: promote, token: t, poweredOff: [shop-0]": true,
		"action: bakup": false, "action: restore, token: t, target: {xid: 7}": false, "action: restart, pod: shop-0": false,
	} {
		var doc admit.Document
		check(t, yaml.Unmarshal([]byte(`{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: a},
  spec: {cluster: prod/shop, expires: "2030-01-01T00:00:00Z", `+fields+"}}"), &doc))
		_, errs := admit.Operation(doc)
		if err := validate.AgainstSchema(&schema, doc, strfmt.Default); (err == nil) != good || (errs == nil) != good {
			t.Errorf("%s: the schema says %v, and admit %q; want good = %t", fields, err, errs, good)
		}
	}
}

func TestValidateWarnsOfSlipsInBackupsAndNames(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	p.write("shop.yaml", spec(`18"`, `18", hba: {last: host all all all reject}`, "instances: 3",
		`backup: {url: s3://b, schedule: "0 0 2 * *", verify: "5 6 * * 0", timeZone: Asia/Tokyo}`+"\n  pooler: {image: a}"))
	p.write("wiki.yaml", spec("shop", "wiki", "instances: 3", "services: {shop-rw: {}}\n  roles: {a: {connectionSecret: shop-app}}"))
	p.want(0, "validate", "-02 00:00 JST", "06:05 JST", "takes backups 31 days apart", "hba.last: pooled clients",
		"the Service shop-rw is also that of prod/shop", "the Secret shop-app is also that of prod/shop")
}

func TestValidateSuggestsAndShowsSchedules(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	p.write("shop.yaml", spec("size", "szie"))
	p.want(1, "validate", "shop.yaml: spec.storage.szie: unknown field; did you mean size? (prod/shop)")

	p.write("shop.yaml", spec(`18"`, `17", parameters: {shared_bufers: 1GB, io_method: sync, block_size: 1}`,
		"instances: 3", `maintenance: {monthly: {schedule: "30 4 2 * *", timeZone: Asia/Tokyo, length: 90m}}`))
	p.write("pause/prod/shpo.yaml", "")
	p.want(0, "validate", "maintenance monthly opens for 1h30m:", "-02 04:30 JST", "did you mean shared_buffers?",
		"io_method: PostgreSQL 17 has no such parameter", "block_size: cannot be changed", "no spec declares prod/shpo; did you mean prod/shop?")
	var result lint.Result
	p.decode("validate", &result)
	if next := result.Clusters[0].Windows[0].Next; len(next) != 3 || !next[0].AddDate(0, 2, 0).Equal(next[2]) || len(result.Warnings) != 4 {
		t.Errorf("%+v", result)
	}
}

func TestEveryExampleIsValid(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Glob("../../examples/*/.pgkeel")
	if err != nil || len(examples) == 0 {
		t.Fatal("no examples", err)
	}
	for _, dir := range examples {
		p := newPerson(t, t.TempDir())
		check(t, os.CopyFS(p.dir, os.DirFS(filepath.Dir(dir))))
		p.git("init")
		p.want(0, "validate", ": valid", "!warning")
		// What init generates must be current in those that have it.
		if fields, err := os.ReadFile(p.path(scaffold.FieldsFile)); err == nil {
			p.want(0, "init")
			contains(t, p.read(scaffold.FieldsFile), string(fields))
		}
	}
}
