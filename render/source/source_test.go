package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
)

type files map[string]string

var shop = names.Cluster{Namespace: "prod", Name: "shop"}

// spec is prod/shop, with pairs of old and new text replaced.
func spec(edits ...string) string {
	return strings.NewReplacer(edits...).Replace(`apiVersion: pgkeel.dev/v1
kind: PostgresCluster
metadata:
  name: shop
  namespace: prod
spec:
  postgres:
    image: postgres:18
  storage:
    size: 1Gi
`)
}

func (f files) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, content := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
		if target, link := strings.CutPrefix(content, "->"); link {
			fsys[name] = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
	}
	return fsys
}

func load(t *testing.T, f files) *Contents {
	t.Helper()
	contents, err := Load(f.fs(), "clusters", NewKustomize(f.fs()))
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

// faults is every problem, one to a line.
func faults(c *Contents) string {
	var lines []string
	for _, problem := range c.Problems {
		lines = append(lines, problem.Error())
	}
	for _, declared := range c.Clusters {
		for _, problem := range declared.Problems {
			lines = append(lines, problem.Error())
		}
	}
	return strings.Join(lines, "\n")
}

func TestOverlays(t *testing.T) {
	c := load(t, files{
		"bases/db é/kustomization.yml":     "resources: [shop.yaml, other.yaml]\nconfigMapGenerator: [{name: c, files: [k=blob]}]",
		"bases/db é/shop.yaml":             spec("  namespace: prod\n", ""),
		"bases/db é/other.yaml":            "{apiVersion: other.example.com/v1, kind: PostgresCluster, metadata: {name: theirs}}",
		"bases/db é/blob":                  "\x00{{ not YAML",
		"bases/big/kustomization.yaml":     "kind: Component\npatches: [{target: {group: pgkeel.dev}, patch: '- {op: add, path: /spec/instances, value: 5}'}]",
		"clusters/prod/kustomization.yaml": "namespace: prod\nresources: [../../bases/db é, more]\ncomponents: [../../bases/big]\npatches: [{path: size.yaml}]\ntransformers: [labels.yaml]",
		"clusters/prod/size.yaml":          spec("  namespace: prod\n", "", "1Gi", "9Gi"),
		"clusters/prod/labels.yaml":        "{apiVersion: builtin, kind: LabelTransformer, metadata: {name: l}, labels: {team: a}, fieldSpecs: [{path: metadata/labels, create: true}]}",
		"clusters/prod/more/Kustomization": "resources: [x.yaml]",
		"clusters/prod/more/x.yaml":        spec("shop", "nested"),
		"clusters/test/kustomization.yaml": "{namespace: test, namePrefix: t-, resources: [../../bases/db é]}",
		"clusters/plain.YML":               "---\n" + spec("shop", "plain") + "---\n---\n{apiVersion: v1, kind: Secret}\n---\n- a list\n",
		"clusters/.hidden/x.yaml":          "{{",
	})
	var ids []string
	for id := range c.Clusters {
		ids = append(ids, id.String())
	}
	if slices.Sort(ids); faults(c) != "" || !slices.Equal(ids, []string{"prod/nested", "prod/plain", "prod/shop", "test/t-shop"}) {
		t.Fatalf("got %v with faults:\n%s", ids, faults(c))
	}
	if got := c.Clusters[shop].Cluster; *got.Spec.Instances != 5 || got.Spec.Storage.Size.String() != "9Gi" || got.Labels["team"] != "a" {
		t.Errorf("the overlay gave %+v", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}\n---\n" + spec()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := load(t, files{"clusters/shop.yaml": spec()}).Clusters[shop].Cluster
	for name, content := range map[string]string{
		"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":      "\ufeff" + clean,
		"UTF-16":   utf16,
		"comments": "# a\n---\n# b\n--- # c\n" + spec("1Gi", "1Gi # d") + "...\n",
		"anchors":  spec("size: 1Gi", "<<: &s {size: 1Gi}"),
		"null":     spec("spec:\n", "spec:\n  instances:\n"),
		"list":     "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(spec(), "\n", "\n  "),
	} {
		for _, f := range []files{
			{"clusters/shop.yaml": content},
			{"clusters/shop.yaml": content, "clusters/kustomization.yaml": "\ufeffresources:\r\n- shop.yaml\r\n"},
		} {
			if c := load(t, f); faults(c) != "" || c.Clusters[shop] == nil || !reflect.DeepEqual(c.Clusters[shop].Cluster, want) {
				t.Errorf("%s in %d files: got %+v with faults:\n%s", name, len(f), c.Clusters[shop], faults(c))
			}
		}
	}
}

func TestFaultsNameTheirFileAndSpareOtherUnits(t *testing.T) {
	const k, x = "clusters/u/kustomization.yaml", "clusters/u/x.yaml"
	bomb := "a0: &a0 [x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, test := range []struct {
		files files
		want  string
	}{
		{files{x: spec("size", "sise")}, x + ": spec.storage.sise: unknown field"},
		{files{x: spec("  namespace: prod\n", "")}, x + ": metadata.namespace: is required"},
		{files{x: spec("PostgresCluster", "Postgrescluster")}, x + ": kind: must be PostgresCluster"},
		{files{x: spec("pgkeel.dev/v1", "v1")}, x + ": apiVersion: must be pgkeel.dev/v1"},
		{files{x: spec() + "spec: {}"}, x + `: is not valid YAML: line 11: mapping key "spec" already defined`},
		{files{x: spec("name: shop", "name: shop\n  annotations: {pgkeel.dev/paused: x}")}, "in Git, commit a pause flag"},
		{files{x: spec(), "clusters/v.yaml": spec()}, "clusters/v.yaml: prod/shop is also declared by " + x},
		{files{x: "{apiVersion: pgkeel.dev/v1, kind: Operation}"}, x + ": an Operation runs only from"},
		{files{x: "->../good.yaml"}, x + ": is a symbolic link"},
		{files{x: strings.Repeat("#", MaxFileSize+1)}, x + ": is larger than 4 MiB"},
		{files{x: bomb}, x + ": is past pgkeel's limits"},
		{files{k: "resources: [x.yaml]", x: "a: &a [*a]"}, x + ": is past pgkeel's limits"},
		{files{k: "patches: [{patch: 'a: &a [*a]'}]"}, k + ": patches: is past pgkeel's limits"},
		{files{k: "resources: [x.yaml]", x: "a: [\n"}, x + ": is not valid YAML: line 1"},
		{files{k: "resources: [y.yaml]"}, k + ": resources: y.yaml does not exist"},
		{files{k: "resourses: []"}, `unknown field "resourses"`},
		{files{k: "resources: [.]"}, "cycle detected"},
		{files{k: "resources: [../../../x]"}, k + ": resources: ../../../x leaves the repository"},
		{files{k: "resources: [/x]"}, k + ": resources: /x leaves the repository"},
		{files{k: "resources: [link/x.yaml]", "clusters/u/link": "->.."}, "is a symbolic link"},
		{files{k: "helmCharts: [{name: x}]"}, k + ": helmCharts"},
		{files{k: "resources: []", x: spec()}, x + ": has no effect"},
		{files{k: "resources: [x.yaml]", x: spec("1Gi", "lots")}, x + ": spec.storage.size: must be a quantity"},
		{files{k: "{resources: [x.yaml], patches: [{path: p.yaml}]}", x: spec(), "clusters/u/p.yaml": spec("1Gi", "1")}, "clusters/u/p.yaml: spec.storage.size"},
	} {
		f := files{"clusters/good.yaml": spec("shop", "good")}
		maps.Copy(f, test.files)
		c := load(t, f)
		if !strings.Contains(faults(c), test.want) {
			t.Errorf("want %q, got %q", test.want, faults(c))
		}
		if declared := c.Clusters[shop]; declared != nil && declared.Cluster != nil || c.Clusters[names.Cluster{Namespace: "prod", Name: "good"}].Cluster == nil {
			t.Errorf("with %q, the wrong clusters are good", test.want)
		}
	}
}

func TestRemoteReferencesAreNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("kustomize fetched %s", r.URL) }))
	defer server.Close()
	const plugin = "apiVersion: builtin, metadata: {name: p}, kind: "
	for _, kustomization := range []string{
		`resources: ["URL"]`, `Resources: ["git::URL"]`, `bases: ["URL"]`, `components: ["URL"]`, `crds: ["URL"]`,
		`configurations: ["URL"]`, `patches: [{path: "URL"}]`, `patchesJson6902: [{path: "URL"}]`, `patchesStrategicMerge: ["URL"]`,
		`replacements: [{path: "URL"}]`, `configMapGenerator: [{name: c, files: ["k=URL"]}]`, `secretGenerator: [{name: c, env: "URL"}]`,
		`generators: ["URL"]`, `validators: ["URL"]`, `transformers: [plugin.yaml]`,
		`transformers: ['{` + plugin + `PatchStrategicMergeTransformer, paths: ["URL"]}']`,
		`transformers: ['{` + plugin + `ReplacementTransformer, replacements: [{path: "URL"}]}']`,
		`generators: ['{` + plugin + `ConfigMapGenerator, envs: ["URL"]}']`,
	} {
		c := load(t, files{
			"clusters/kustomization.yaml": strings.ReplaceAll(kustomization, "URL", server.URL+"/a/b"),
			"clusters/plugin.yaml":        "{" + plugin + "PatchTransformer, PATH: '" + server.URL + "'}",
		})
		if !strings.Contains(faults(c), "is remote") {
			t.Errorf("%s: got %q", kustomization, faults(c))
		}
	}
}

func TestFlagsAndOperationsAreReadOutsideKustomize(t *testing.T) {
	const operation = "{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: move, namespace: prod}, spec: {cluster: shop, action: switchover, expires: 2030-01-01T00:00:00Z}}"
	c := load(t, files{
		"clusters/kustomization.yaml":   "{{ broken",
		"clusters/pause/all.yaml":       "",
		"clusters/pause/prod/shop.yml":  "\ufeffreason: two\r\n  lines\r\nscope: changes\r\n",
		"clusters/pause/prod/typo.yaml": "scope: al",
		"clusters/pause/shop.yaml":      "",
		"clusters/pause/README.md":      "Flags go here.",
		"clusters/operations/move.yaml": operation,
	})
	want := map[names.Cluster]pause.Flag{
		pause.Everything:                  {Pause: api.Pause{Scope: api.ScopeAll}},
		shop:                              {Pause: api.Pause{Scope: api.ScopeChanges, Reason: "two lines"}},
		{Namespace: "prod", Name: "typo"}: pause.Unreadable,
	}
	if !reflect.DeepEqual(c.Flags, want) || len(c.Operations[shop]) != 1 {
		t.Errorf("flags %+v, operations %+v", c.Flags, c.Operations)
	}
	if len(c.Problems) != 3 || !strings.Contains(faults(c), "clusters/pause/shop.yaml: pauses nothing") {
		t.Errorf("faults:\n%s", faults(c))
	}
}

type unlistable struct{ fstest.MapFS }

func (u unlistable) ReadDir(name string) ([]fs.DirEntry, error) {
	if name == "clusters/prod" {
		return nil, errors.New("object not found")
	}
	return u.MapFS.ReadDir(name)
}

func TestAnUnreadableDirectoryIsNotAnEmptyOne(t *testing.T) {
	if c, err := Load(unlistable{files{"clusters/prod/shop.yaml": spec()}.fs()}, "clusters", nil); err == nil {
		t.Errorf("got %+v", c)
	}
}

func TestMangledSpecsAreGoodOrExplained(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"&a ", "*a", "[", "]", "{", "}", ": ", "\n", "  ", "- ", "null", "1e999999", ".nan", "!!binary ", "<<: ", "\x00", "---\n", "? "}
	for range 1000 {
		text := spec()
		for range 1 + random.IntN(3) {
			at := random.IntN(len(text))
			text = text[:at] + pieces[random.IntN(len(pieces))] + text[min(len(text), at+random.IntN(8)):]
		}
		for id, declared := range load(t, files{"clusters/shop.yaml": text}).Clusters {
			if (declared.Cluster == nil) == (declared.Problems == nil) || declared.Cluster != nil && declared.Cluster.ID() != id {
				t.Fatalf("%q gave %+v", text, declared)
			}
		}
	}
}
