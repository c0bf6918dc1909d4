package convert

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/source"
)

var update = flag.Bool("update", false, "rewrite the expected output")

func shop(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/shop.in.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// cluster is a small Cluster with further fields in its spec, and further documents.
func cluster(fields string, others ...string) string {
	return strings.Join(append([]string{`{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: shop, namespace: prod},
  spec: {imageName: "postgres:17", storage: {size: 1Gi}, ` + fields + "}}"}, others...), "\n---\n")
}

func companion(kind, name, fields string) string {
	return fmt.Sprintf("{apiVersion: postgresql.cnpg.io/v1, kind: %s, metadata: {name: %s}, spec: {cluster: {name: shop}, %s}}", kind, name, fields)
}

const bucket = "backup: {barmanObjectStore: {destinationPath: 's3://b'}}"

// converted returns the first cluster as the controller reads the output, and the notes.
func converted(t *testing.T, input string, o Options) (*api.PostgresCluster, string) {
	t.Helper()
	result, err := Convert([]File{{"in.yaml", []byte(input)}}, o)
	if err != nil {
		t.Fatalf("%v:\n%s", err, input)
	}
	return admitted(t, result), fmt.Sprint(result.Notes)
}

func admitted(t *testing.T, result Result) *api.PostgresCluster {
	t.Helper()
	docs, err := source.Objects(result.YAML)
	if err != nil {
		t.Fatal(err)
	}
	cluster, errs := admit.Cluster(docs[0])
	if errs != nil {
		t.Fatalf("%s:\n%s", errs, result.YAML)
	}
	return cluster
}

func TestAWholeManifest(t *testing.T) {
	const expected = "testdata/shop.out.yaml"
	saved := "\ufeff" + strings.ReplaceAll(shop(t), "\n", "\r\n") + "---\r\n"
	for _, input := range []string{shop(t), saved} {
		result, err := Convert([]File{{"shop.yaml", []byte(input)}}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		admitted(t, result)
		got := string(result.YAML)
		for _, note := range result.Notes {
			got += fmt.Sprintln("#", note)
		}
		if *update {
			if err := os.WriteFile(expected, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(expected); got != string(want) || strings.Contains(got, "hunter2") {
			t.Errorf("got this, which -update writes to %s:\n%s", expected, got)
		}
	}
}

func TestSchedules(t *testing.T) {
	for theirs, ours := range map[string]string{
		"0 0 2 * * *":    "0 2 * * *",
		"0 0 2 * *":      "0 2 * * *",
		"0 2 * * *":      "2 * * * *",
		"30 15 4 ? * 0":  "15 4 * * 0",
		"0 0 */6 * * *":  "0 */6 * * *",
		"@daily":         "@daily",
		"@every 8h":      "0 */8 * * *",
		"@every 36h":     "0 0 * * *",
		"0 0 2 30 2 *":   "",
		"0 0 2 1-7 * 0":  "",
		"0 0 0 2 * * * ": "",
	} {
		got, notes := converted(t, cluster(bucket, companion("ScheduledBackup", "a", "schedule: '"+theirs+"'")), Options{})
		if got.Spec.Backup.Schedule != ours || strings.Contains(notes, "lost") != (ours == "") {
			t.Errorf("%q: got %q, want %q: %s", theirs, got.Spec.Backup.Schedule, ours, notes)
		}
	}
}

func TestFields(t *testing.T) {
	const azure = `backup: {barmanObjectStore: {destinationPath: "https://acme.blob.example.com/pg/shop",
  azureCredentials: {storageAccount: {name: az, key: a}, storageKey: {name: az, key: k}}}}`
	const catalog = `{apiVersion: postgresql.cnpg.io/v1, kind: ImageCatalog, metadata: {name: c}, spec: {images: [{major: 16, image: "own:16"}]}}`
	variable := strings.Replace(bucket, "}}", ", endpointURL: 'https://${HOST}'}}", 1)
	for _, test := range []struct {
		input string
		o     Options
		// want is in the spec or the notes, or with a leading ! in neither.
		want []string
	}{
		{cluster(""), Options{}, []string{"instances: 1", "locale: C\n", "secret: shop-app", "!lost", "!superuser"}},
		{cluster(""), Options{NewPasswords: true}, []string{"!password:"}},
		{cluster(""), Options{ImportSuffix: "-2"}, []string{"name: shop-2", "host: shop-rw", "shop-ro:", "certificate: shop-replication", "connectionSecret: shop-app"}},
		{cluster("bootstrap: {recovery: {source: a, database: d, owner: o, secret: {name: s}}}"), Options{}, []string{"owner: o", "secret: s\n", "!lost"}},
		{cluster("bootstrap: {initdb: {owner: postgres, secret: {name: s}}}"), Options{}, []string{"superuser:\n    password:", "!roles:", "!lost"}},
		{cluster(azure), Options{}, []string{"url: azblob://pg/shop", "endpoint: https://acme.blob.example.com\n", "idKey: a", "!lost"}},
		{cluster(variable), Options{}, []string{"!backup:", "give --var HOST=VALUE"}},
		{cluster(variable), Options{Variables: map[string]string{"HOST": "s3.example.com"}}, []string{"endpoint: https://s3.example.com"}},
		{cluster(variable), Options{Variables: map[string]string{"HOST": "a:hunter2@b"}}, []string{"!backup:", "no credentials", "!hunter2"}},
		{cluster("imageCatalogRef: {kind: ImageCatalog, name: c, major: 16}", catalog), Options{}, []string{"image: own:16"}},
		{strings.Replace(cluster(""), ":17", ":13", 1), Options{}, []string{"must be PostgreSQL 14", "is a stand-in"}},
		{strings.Replace(cluster(""), "prod", "'${NS}'", 1), Options{Namespace: "test"}, []string{"namespace: test"}},
		{cluster("", companion("Pooler", "shop-pooler", "")), Options{PoolerImage: "own:1"}, []string{"image: own:1", "mode: session", "!services:", "!lost"}},
		{cluster("", companion("Pooler", "reads", "type: ro")), Options{}, []string{"to: ro", "!pooler:", "for the primary only"}},
		{cluster("", companion("Database", "a", "name: a, owner: b")), Options{}, []string{"gets a new password"}},
		{cluster("managed: {services: {additional: [{selectorType: rw, serviceTemplate: {metadata: {name: a}, " +
			"spec: {type: LoadBalancer, loadBalancerSourceRanges: [office]}}}]}}"), Options{}, []string{"!type: LoadBalancer", "lost"}},
	} {
		got, notes := converted(t, test.input, test.o)
		text, _ := yaml.Marshal(got)
		for _, want := range test.want {
			if bare, banned := strings.CutPrefix(want, "!"); strings.Contains(string(text)+notes, bare) == banned {
				t.Errorf("%s\nwant %q in:\n%s%s", test.input, want, text, notes)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for input, want := range map[string]string{
		"":                       "no Cluster",
		"a: {{ .Values.b }}: c":  "in.yaml: is not valid YAML",
		cluster("", cluster("")): "declared twice",
		strings.Replace(cluster(""), "name: shop", "name: '${APP}'", 1):           "give --var APP=VALUE",
		strings.Replace(cluster(""), "postgresql.cnpg.io", "cluster.x-k8s.io", 1): "no Cluster",
	} {
		if _, err := Convert([]File{{"in.yaml", []byte(input)}}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", input, err, want)
		}
	}
}

// spoil replaces one value somewhere below a map or a list.
func spoil(random *rand.Rand, value any) any {
	if random.IntN(4) > 0 {
		switch value := value.(type) {
		case admit.Document:
			if len(value) > 0 {
				key := slices.Sorted(maps.Keys(value))[random.IntN(len(value))]
				value[key] = spoil(random, value[key])
				return value
			}
		case []any:
			if len(value) > 0 {
				i := random.IntN(len(value))
				value[i] = spoil(random, value[i])
				return value
			}
		}
	}
	odd := []any{nil, "", "a b/c", "${X}", "postgres", -7, true, []any{"x", nil}, admit.Document{"x": 1}}
	return odd[random.IntN(len(odd))]
}

func TestWhateverTheSpecsHoldTheOutputIsAdmitted(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		docs, _ := source.Objects([]byte(shop(t)))
		for range 4 {
			doc := docs[max(random.IntN(2*len(docs))-len(docs), 1)] // the Cluster more often than not
			doc["spec"] = spoil(random, doc["spec"])
		}
		input, _ := yaml.Marshal(admit.Document{"kind": "List", "items": docs})
		converted(t, string(input), Options{ImportSuffix: []string{"", "-2"}[seed%2]})
	}
}
