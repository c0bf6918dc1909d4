package source

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/test/need"
)

const (
	root      = "clusters/kustomization.yaml"
	fleetSize = splitFrom + 2
	// The first and the last of a fleet are in different parts.
	first, last = "clusters/db0.yaml", "clusters/db33.yaml"
)

// fleet is one kustomization over a file for each cluster. More entries may be added to its list.
func fleet(directives string, more ...string) files {
	f := files{
		"base/kustomization.yaml": "resources: [db.yaml]",
		"base/db.yaml":            spec("shop", "db"),
		"clusters/fields.yaml": `nameReference: [{kind: Secret, fieldSpecs: [{kind: PostgresCluster, path: spec/postgres/parameters/application_name}]}]
images: [{kind: PostgresCluster, path: spec/postgres/image}]`,
	}
	var entries []string
	for i := range fleetSize {
		name := fmt.Sprint("db", i)
		f["clusters/"+name+".yaml"] = spec("shop", name, "postgres:18", "postgres:18\n    parameters: {application_name: key}")
		entries = append(entries, name+".yaml")
	}
	f[root] = "resources: [" + strings.Join(append(entries, more...), ", ") + "]\n" + directives + "\n"
	return f
}

// observer notes the jobs, and can overrule what is said of the parts.
type observer struct {
	Kustomize
	jobs     []Job
	overrule func(*Built)
}

func (o *observer) Build(jobs []Job) ([]Built, error) {
	o.jobs = append(o.jobs, jobs...)
	results, err := o.Kustomize.Build(jobs)
	for i := range results {
		if o.overrule != nil && jobs[i].Part != "" {
			o.overrule(&results[i])
		}
	}
	return results, err
}

func neverSplit(b *Built)  { b.Separable = false }
func alwaysSplit(b *Built) { b.Separable, b.Configurations = true, nil }

// outcome is what counts of Contents.
type outcome struct {
	clusters map[names.Cluster]*api.PostgresCluster
	broken   map[string]Problem
}

func observe(t *testing.T, cache *Cache, f files, overrule func(*Built)) (outcome, []Job) {
	t.Helper()
	builder := &observer{Kustomize: NewKustomize(f.fs()), overrule: overrule}
	contents, err := cache.Load(f.fs(), "clusters", builder)
	if err != nil {
		t.Fatal(err)
	}
	o := outcome{map[names.Cluster]*api.PostgresCluster{}, contents.Broken}
	for id, declared := range contents.Clusters {
		o.clusters[id] = declared.Cluster
	}
	return o, builder.jobs
}

func builtWhole(jobs []Job) bool { return slices.Contains(jobs, Job{Kustomization: root}) }

// feature is something that a fleet may use, and that does not keep it from being split.
type feature struct {
	directive, entry string
	files            files
}

var features = []feature{
	{directive: "namespace: other"},
	{directive: "namePrefix: a-"},
	{directive: "nameSuffix: -z"},
	{directive: "labels: [{pairs: {team: 'on'}, includeSelectors: true}]"},
	{directive: "commonAnnotations: {note: \"é <\\t> 010\"}"},
	{directive: "configurations: [fields.yaml]\nimages: [{name: postgres, newTag: '17'}]\nsecretGenerator: [{name: key, literals: [a=b]}]"},
	{directive: "components: [../big]", files: files{
		"big/kustomization.yaml": "kind: Component\npatches: [{target: {name: '.*1'}, path: p.yaml}]",
		"big/p.yaml":             "- {op: add, path: /spec/instances, value: 5}",
	}},
	{directive: "patches:\n- target: {kind: PostgresCluster, name: db2.*}\n  patch: |\n    kind: PostgresCluster\n    metadata: {name: any}\n    spec: {storage: {size: 9Gi}}"},
	{entry: "namespace.yaml", files: files{"clusters/namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: prod}}"}},
	{entry: "overlay", files: files{
		"clusters/overlay/kustomization.yaml": "{resources: [../../base], nameSuffix: -o, patches: [{path: p.yaml}]}",
		"clusters/overlay/p.yaml":             spec("shop", "db", "1Gi", "3Gi"),
	}},
	{entry: "two.yaml", files: files{"clusters/two.yaml": "\ufeff" + spec("shop", "one") + "---\n---\n" + spec("shop", "two", "1Gi", "lots")}},
}

func fleetWith(features []feature) files {
	var directives, entries []string
	more := files{}
	for _, f := range features {
		if directives = append(directives, f.directive); f.entry != "" {
			entries = append(entries, f.entry)
		}
		maps.Copy(more, f.files)
	}
	maps.Copy(more, fleet(strings.Join(directives, "\n"), entries...))
	return more
}

func TestPartsGiveWhatTheWholeGives(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	var cache Cache // which must never show
	for range 12 {
		f := fleetWith(slices.DeleteFunc(slices.Clone(features), func(feature) bool { return random.IntN(2) == 0 }))
		got, jobs := observe(t, &cache, f, nil)
		want, _ := observe(t, new(Cache), f, neverSplit)
		if builtWhole(jobs) || len(got.clusters) < fleetSize || !reflect.DeepEqual(got, want) {
			t.Fatalf("built whole: %t; got %v, want %v, for\n%s", builtWhole(jobs), got, want, f[root])
		}
	}
}

func TestWhatIsNotSeparableIsBuiltWhole(t *testing.T) {
	t.Parallel()
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: prod}}"
	nested := func(text string) files {
		return files{"clusters/x/kustomization.yaml": "resources: [x.yaml]\n" + text, "clusters/x/x.yaml": spec("shop", "x"), "clusters/x/s.yaml": secret}
	}
	twin := files{last: spec("shop", "db0", "  namespace:", "  labels: {twin: 'yes'}\n  namespace:")}
	patchTwin := func(patch string) string {
		return "patches: [{target: {labelSelector: twin}, " + patch + "}]"
	}
	for name, test := range map[string]struct {
		directives string
		files      files
		// loud says that a part fails or a name comes twice, so that the result is right without the rules.
		loud bool
	}{
		"a name twice":                 {"", twin, true},
		"names that a namespace joins": {"namespace: n", files{last: spec("shop", "db0", "prod", "test")}, true},
		"a broken file":                {"", files{last: "a: ["}, true},
		"a patch for one":              {"patches: [{path: p.yaml}]", files{"clusters/p.yaml": spec("shop", "db0", "1Gi", "2Gi")}, true},
		"a twin renamed":               {patchTwin(`patch: '- {op: replace, path: /metadata/name, value: b}'`), twin, false},
		"a twin renamed by merge":      {patchTwin(`options: {allowNameChange: true}, patch: '{kind: PostgresCluster, metadata: {name: b}}'`), twin, false},
		"a twin deleted":               {patchTwin(`patch: '{$patch: delete, kind: PostgresCluster, metadata: {name: b}}'`), twin, false},
		"a local twin":                 {"", files{last: spec("shop", "db0", "  namespace:", "  annotations: {config.kubernetes.io/local-config: 'true'}\n  namespace:")}, false},
		"a replacement":                {"replacements: [{source: {name: db0}, targets: [{select: {name: db33}, fieldPaths: [spec.postgres.parameters.application_name]}]}]", nil, true},
		"a base's generator":           {"configurations: [fields.yaml]", nested("namespace: prod\nsecretGenerator: [{name: key, literals: [a=b]}]"), false},
		"a base's Secret":              {"configurations: [fields.yaml]\nnamePrefix: a-", files{"clusters/x/kustomization.yaml": "resources: [s.yaml]", "clusters/x/s.yaml": secret}, false},
		"a base's configuration":       {"images: [{name: postgres, newTag: '17'}]", files{"clusters/x/kustomization.yaml": "{resources: [../../base], configurations: [f.yaml]}", "clusters/x/f.yaml": "images: [{kind: PostgresCluster, path: spec/postgres/image}]"}, false},
		"a reference to a cluster": {"configurations: [fields.yaml]\nnamePrefix: a-", files{last: spec("shop", "key"),
			"clusters/fields.yaml": "nameReference: [{kind: PostgresCluster, fieldSpecs: [{kind: PostgresCluster, path: spec/postgres/parameters/application_name}]}]"}, false},
		"a generator that reads the list": {"configurations: [fields.yaml]\nnamespace: prod\nsecretGenerator: [{name: key, files: [kustomization.yaml]}]", nil, false},
	} {
		var after []string
		if test.files["clusters/x/kustomization.yaml"] != "" {
			after = []string{"x"}
		}
		f := fleet(test.directives, after...)
		maps.Copy(f, test.files)
		got, jobs := observe(t, new(Cache), f, nil)
		want, _ := observe(t, new(Cache), f, neverSplit)
		if !builtWhole(jobs) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: built whole: %t; got %v, want %v", name, builtWhole(jobs), got, want)
		}
		if naive, _ := observe(t, new(Cache), f, alwaysSplit); reflect.DeepEqual(naive, want) != test.loud {
			t.Errorf("%s does not show what it is meant to: without the rules it gives %v", name, naive)
		}
	}
}

func TestWorkFollowsWhatChanged(t *testing.T) {
	t.Parallel()
	f, cache := fleet("", "overlay"), new(Cache)
	maps.Copy(f, files{"clusters/overlay/kustomization.yaml": "resources: [../../base]"})
	observe(t, cache, f, nil)
	for _, step := range []struct {
		change files
		jobs   int
	}{
		{files{"README.md": "unrelated", "clusters/unlisted.txt": ""}, 0},
		{files{first: spec("shop", "db0", "1Gi", "2Gi")}, 1},
		{files{"base/db.yaml": spec("shop", "renamed")}, 1},
		{files{root: strings.Replace(f[root], "overlay", "overlay, new.yaml", 1), "clusters/new.yaml": spec()}, 1},
		// A file that was looked for and not found counts too. The part fails, and the whole says why.
		{files{"base/kustomization.yml": "resources: []"}, 2},
	} {
		maps.Copy(f, step.change)
		got, jobs := observe(t, cache, f, nil)
		if want, _ := observe(t, new(Cache), f, neverSplit); len(jobs) != step.jobs || !reflect.DeepEqual(got, want) {
			t.Errorf("after %v: %d jobs, want %d; got %v, want %v", slices.Collect(maps.Keys(step.change)), len(jobs), step.jobs, got, want)
		}
	}
}

func TestResultsEqualThoseOfKubectlKustomize(t *testing.T) {
	t.Parallel()
	whole := fleetWith(features)
	whole["clusters/overlay/kustomization.yaml"] = `resources: [../../base]
patchesStrategicMerge: [p.yaml]
patchesJson6902: [{target: {version: v1, kind: PostgresCluster, name: db}, patch: '- {op: add, path: /spec/instances, value: 1}'}]
replacements: [{source: {kind: PostgresCluster, fieldPath: metadata.name}, targets: [{select: {name: db}, fieldPaths: [metadata.labels.of], options: {create: true}}]}]`
	for wantWhole, f := range map[bool]files{false: fleetWith(features), true: whole} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, f.fs()); err != nil {
			t.Fatal(err)
		}
		built, err := exec.Command(need.Tool(t, "kubectl"), "kustomize", filepath.Join(dir, "clusters")).Output()
		if err != nil {
			t.Fatal(err)
		}
		got, jobs := observe(t, new(Cache), f, nil)
		want, _ := observe(t, new(Cache), files{"clusters/built.yaml": string(built)}, nil)
		if builtWhole(jobs) != wantWhole || len(got.clusters) != fleetSize+3 || !reflect.DeepEqual(got, want) {
			t.Errorf("built whole: %t; got %v, want %v", builtWhole(jobs), got, want)
		}
	}
}
