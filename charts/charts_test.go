package charts

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/test/need"
)

const everything = "metrics.podMonitor.enabled=true,metrics.rules.enabled=true,metrics.dashboard.enabled=true," +
	"webhook.enabled=true,git.secretName=git,imagePullSecrets[0].name=registry,podAnnotations.team=data"

type object struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Spec     json.RawMessage
	Data     map[string]string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	must(t, err)
	return string(content)
}

func helm(t *testing.T, chart, namespace, values string) (string, error) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), need.Tool(t, "helm"), "template", "pgkeel", chart, "--namespace", namespace,
		"--set", "git.url=https://git.example.com/fleet.git,namespaces={prod,staging}", "--set", values).CombinedOutput()
	return string(out), err
}

func render(t *testing.T, namespace, values string) (objects []object) {
	t.Helper()
	out, err := helm(t, "pgkeel", namespace, values)
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for document := range strings.SplitSeq(out, "\n---\n") {
		var o object
		if must(t, yaml.Unmarshal([]byte(document), &o)); o.Kind != "" {
			objects = append(objects, o)
		}
	}
	return objects
}

func find(t *testing.T, objects []object, kind string) object {
	t.Helper()
	i := slices.IndexFunc(objects, func(o object) bool { return o.Kind == kind })
	if i < 0 {
		t.Fatalf("the chart has no %s", kind)
	}
	return objects[i]
}

func TestTwoInstallationsShareNoObject(t *testing.T) {
	other := render(t, "two", everything+",namespaces={test},crd.install=false")
	for _, first := range render(t, "one", everything) {
		for _, second := range other {
			if first.Kind == second.Kind && first.Metadata == second.Metadata {
				t.Errorf("both have %s %+v", first.Kind, first.Metadata)
			}
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"git.url=":                         "git.url",
		"namespaces=null":                  "namespaces",
		"namespaces={Prod}":                "namespaces",
		"allow.endpoint={x}":               "endpoint",
		"metrics.podMonitor.interval=soon": "interval",
		"metrics.rules.enable=true":        "enable",
		"resources.heal.limit.memory=1Gi":  "limit",
		"webhook.enabled=true":             "git.secretName",
		"git.statusBranch=main":            "git.statusBranch",
		"metrics.rules.enabled=true,metrics.rules.except={Pgkeel}": "no alert Pgkeel",
	} {
		if out, err := helm(t, "pgkeel", "one", values); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: %v: %.300s", values, err, out)
		}
	}
}

// helm upgrade --reuse-values renders today's templates with the defaults of the chart that was installed.
func TestTheValuesOfTheFirstChartStillRender(t *testing.T) {
	chart := t.TempDir()
	must(t, os.CopyFS(chart, os.DirFS("pgkeel")))
	must(t, os.WriteFile(filepath.Join(chart, "values.yaml"), []byte(read(t, "testdata/values-0.1.0.yaml")), 0o600))
	for _, values := range []string{"git.branch=main", everything} {
		if out, err := helm(t, chart, "one", values); err != nil {
			t.Errorf("%s: %v: %s", values, err, out)
		}
	}
}

func TestTheManualNamesEveryValue(t *testing.T) {
	var values map[string]any
	must(t, yaml.Unmarshal([]byte(read(t, "pgkeel/values.yaml")), &values))
	manual := read(t, "../docs/install.md")
	for name, value := range values {
		inner, _ := value.(map[string]any)
		for key := range inner {
			if !strings.Contains(manual, "`"+name+"."+key) {
				t.Errorf("docs/install.md lacks %s.%s", name, key)
			}
		}
		if !strings.Contains(manual, "`"+name) {
			t.Errorf("docs/install.md lacks %s", name)
		}
	}
}

func TestTheDashboardArrivesUnchanged(t *testing.T) {
	if find(t, render(t, "one", everything), "ConfigMap").Data["pgkeel.json"] != read(t, "pgkeel/files/dashboard.json") {
		t.Error("the ConfigMap differs from the file")
	}
}

// The rules are tested as the chart renders them, for the namespaces prod and staging.
func TestAlerts(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "rules.json"), find(t, render(t, "pgkeel-system", everything), "PrometheusRule").Spec, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "tests.yaml"), []byte(read(t, "testdata/alerts.yaml")), 0o600))
	for _, args := range [][]string{{"check", "rules", "pgkeel/files/alerts.yaml"}, {"test", "rules", filepath.Join(dir, "tests.yaml")}} {
		if out, err := exec.CommandContext(t.Context(), need.Promtool(t), args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v: %s", args[0], err, out)
		}
	}
}

func TestAnAlertCanBeLeftOut(t *testing.T) {
	rules := string(find(t, render(t, "one", everything+",metrics.rules.except={PgkeelSlowFsync}"), "PrometheusRule").Spec)
	if strings.Contains(rules, "PgkeelSlowFsync") || !strings.Contains(rules, "PgkeelVolumeFilling") {
		t.Errorf("the rules are %s", rules)
	}
}

func TestEachAlertHasATestAndARunbook(t *testing.T) {
	named := func(file, pattern string) (names []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, file), -1) {
			names = append(names, match[1])
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	alerts := named("pgkeel/files/alerts.yaml", `- alert: (\w+)`)
	for file, pattern := range map[string]string{"testdata/alerts.yaml": `alertname="(Pgkeel\w+)"`, "../docs/runbooks.md": `\n## (Pgkeel\w+)\n`} {
		if have := named(file, pattern); len(alerts) == 0 || !slices.Equal(have, alerts) {
			t.Errorf("%s has %v, and the alerts are %v", file, have, alerts)
		}
	}
}
