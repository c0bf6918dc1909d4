package doctor

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// installed is a sound installation, and the beginning of its namespaces.
const installed = `
installations: [{namespace: system, serves: [prod]}]
namespaces:
  system: {pods: [{metadata: {labels: {app.kubernetes.io/name: pgkeel}}, status: {conditions: [{type: Ready, status: "True"}]}}]}
`

func shop(status string) string {
	return "\nclusters: [{metadata: {namespace: prod, name: shop}, spec: {instances: 3}, status: {" + status + "}}]"
}

// unready is a degraded cluster whose pod shop-1 has that status, with further objects of its namespace.
func unready(status, further string) string {
	return installed + `  prod: {pods: [{metadata: {namespace: prod, name: shop-1, labels: {pgkeel.dev/cluster: shop}}, spec: {nodeName: n1}, status: {` + status + `}}], ` + further + `}` +
		shop("phase: Degraded, instances: [{name: shop-1, problem: no answer}]")
}

func TestDiagnose(t *testing.T) {
	for name, c := range map[string]struct {
		facts   string
		healthy bool
		// says are in the text, and never is not.
		says  []string
		never string
	}{
		"well":          {installed + shop("phase: Ready"), true, []string{"No problem in 1 installation and 1 cluster."}, "next:"},
		"nothing there": {"noKind: true", false, []string{"crd.install=true"}, "not installed"},
		"not installed": {"{}", false, []string{"not installed"}, "No problem"},
		"few rights":    {"unseen: [deployments]" + shop("phase: Ready"), true, []string{"may not read deployments"}, "no installation"},
		"unserved":      {"installations: [{namespace: system}]" + shop("phase: Ready"), false, []string{"add prod to"}, "No problem"},
		"on its way":    {installed + shop("phase: Creating, instances: [{name: shop-0, problem: starting}]"), true, []string{"note: shop-0: starting"}, "rebuild"},
		"voters lost": {
			installed + shop("phase: Unavailable, instances: [{name: shop-0, voter: true}, {name: shop-1, voter: true}, {name: shop-2, voter: true, volumes: {data: {}}}]"),
			false, []string{"bring back shop-0 or shop-1", "--powered-off shop-0,shop-1\n"}, "shop-2",
		},
		"paused and down": {installed + shop("phase: Unavailable, paused: all, instances: [{name: shop-0, voter: true}]"), false, []string{"pgkeel resume prod/shop"}, "promote"},
		"full":            {installed + shop("phase: Unavailable, instances: [{name: shop-0, problem: died, volumes: {wal: {used: 100}}}]"), false, []string{"raise storage.wal.size"}, "rebuild"},
		"archiving":       {installed + shop("phase: Ready, archive: {failing: denied}, warnings: ['archiving fails: denied']"), false, []string{"bucket", "denied"}, "warning:"},
		"node lost":       {unready("", "") + "\nnodes: [{metadata: {name: n1}, status: {conditions: [{type: Ready, status: Unknown}]}}]", false, []string{"node n1 is not ready"}, "no answer"},
		"no volume": {
			unready("phase: Pending, conditions: [{type: PodScheduled, status: 'False'}]", "claims: [{metadata: {name: data-shop-1}, status: {phase: Pending}}], "+
				"warnings: [{involvedObject: {kind: PersistentVolumeClaim, name: data-shop-1}, reason: ProvisioningFailed, message: out of quota}]"),
			false, []string{"out of quota", "describe pvc data-shop-1"}, "scheduled",
		},
		"pods refused": {
			unready("", "warnings: [{involvedObject: {kind: StatefulSet, name: shop}, reason: FailedCreate, message: exceeded quota}]"),
			false, []string{"refuses its pods: exceeded quota"}, "No problem",
		},
		"out of memory": {unready("containerStatuses: [{name: postgres, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]", ""), false, []string{"memory limit"}, "137"},
		"crashing": {
			unready(`containerStatuses: [{name: postgres, lastState: {terminated: {exitCode: 1, message: "first\nlast \e[2J100%\n"}}}]`, ""),
			false, []string{"exited with 1: last [2J100%\n", "--previous"}, "first",
		},
	} {
		var facts Facts
		if err := yaml.UnmarshalStrict([]byte(c.facts), &facts); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		d := Diagnose(facts)
		text := d.String()
		if d.Healthy != c.healthy || strings.Contains(text, c.never) || slices.ContainsFunc(c.says, func(words string) bool { return !strings.Contains(text, words) }) {
			t.Errorf("%s: healthy is %v, and it says:\n%s", name, d.Healthy, text)
		}
	}
}

func TestOnlyGitTroubleThatLastsCounts(t *testing.T) {
	const trouble = `{"msg":"trouble with Git","error":"denied"}` + "\n"
	for log, want := range map[string]string{
		"panic\n" + trouble + `{"msg":"cannot sync","error":"other"}`: "denied",
		trouble + `{"msg":"Git works again"}`:                         "",
		trouble + `{"msg":"leading"}`:                                 "",
	} {
		if have := gitTrouble([]byte(log)); have != want {
			t.Errorf("%s: %q, want %q", log, have, want)
		}
	}
}
