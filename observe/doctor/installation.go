package doctor

import (
	"slices"
	"strings"
)

// controllerName is that of the chart's Deployment, and the value of controllerLabel on it and its pods.
const (
	controllerName  = "pgkeel"
	controllerLabel = "app.kubernetes.io/name"
)

// seesInstallations says that the facts hold every installation that could matter.
func (f Facts) seesInstallations() bool { return !slices.Contains(f.Unseen, "deployments") }

func (e *examination) presence() {
	switch {
	case e.NoKind:
		e.find(Problem, "Kubernetes does not know the kind PostgresCluster",
			"check the context, and install the chart with crd.install=true")
	case len(e.Installations) == 0 && len(e.Clusters) == 0 && e.seesInstallations():
		e.find(Problem, "the controller is not installed", "check the context, and install the chart")
	}
	if len(e.Unseen) > 0 {
		e.find(Note, "you may not read "+strings.Join(e.Unseen, ", ")+", so causes there are not found",
			"ask someone who may to run pgkeel doctor")
	}
}

func (e *examination) installation(i Installation) {
	logs := func(part string) string { return e.kubectl("logs -l", controllerLabel+"="+controllerName, "-c", part) }
	for _, secret := range i.MissingSecrets {
		e.find(Problem, "the Secret "+secret+" does not exist, so Git gets no credentials",
			"create it, as in: %s", e.kubectl("create secret generic", secret, "--from-file=token=FILE"))
	}
	if i.GitTrouble != "" {
		e.find(Problem, "trouble with Git: "+i.GitTrouble,
			"check git.url, git.branch and the Git Secret, which must be allowed to push; databases heal meanwhile")
	}
	if slices.Contains(i.Silent, "heal") {
		e.find(Problem, "no replica of heal leads, so nothing fails over", "%s", logs("heal"))
	}
	if slices.Contains(i.Silent, "sync") {
		e.find(Problem, "no replica of sync leads, so no commit is applied and each cluster's status may be stale", "%s", logs("sync"))
	}
	objects, seen := e.Namespaces[i.Namespace]
	running := 0
	for _, pod := range objects.Pods {
		if pod.Labels[controllerLabel] != controllerName {
			continue
		}
		if running++; !ready(pod) {
			e.explainPod(Warning, pod, "the chart's values")
		}
	}
	if seen && running == 0 {
		e.find(Problem, "the controller has no pods", "%s", e.kubectl("describe deployment", controllerName))
	}
}
