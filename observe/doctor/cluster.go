package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

func (e *examination) cluster(c api.PostgresCluster) {
	serves := func(i Installation) bool { return slices.Contains(i.Serves, c.Namespace) }
	if e.seesInstallations() && !slices.ContainsFunc(e.Installations, serves) {
		e.find(Problem, "no installation of pgkeel serves its namespace, so nothing fails over and its status is stale",
			"add %s to the chart's value namespaces, and install or upgrade the chart", c.Namespace)
		return
	}
	e.phase(c)
	e.acceptance(c)
	if c.Status.Phase != api.Hibernated && c.Status.Phase != api.Held && c.Status.Phase != api.Refused {
		e.instances(c)
	}
	e.warnings(c)
}

func (e *examination) phase(c api.PostgresCluster) {
	what := string(c.Status.Phase)
	if ready := meta.FindStatusCondition(c.Status.Conditions, api.ConditionReady); ready != nil && ready.Message != "" {
		what += ": " + ready.Message
	}
	switch c.Status.Phase {
	case "":
		e.find(Warning, "pgkeel has not reported on it yet", "look again in a few seconds, then read the log of sync")
	case api.Unavailable:
		e.find(Problem, what, "%s", recovery(c))
	case api.Degraded:
		e.find(Problem, what, "it commits; mend the instances below, or wait for pgkeel to rebuild them")
	case api.Held:
		e.find(Problem, what, "no instance starts until that is settled; see its volumes: kubectl get pv -l %s=%s,%s=%s",
			names.LabelNamespace, c.Namespace, names.LabelCluster, c.Name)
	case api.Unknown:
		e.find(Problem, what, "mend the controller; a healthy primary serves meanwhile")
	case api.Creating, api.Updating, api.Destroying:
		e.find(Note, what, "follow it: %s", e.kubectl("get pgc", c.Name, "--watch"))
	case api.Hibernated:
		e.find(Note, "it is hibernated", "raise instances to wake it")
	}
}

// recovery is the next step for a cluster that cannot commit.
func recovery(c api.PostgresCluster) string {
	var absent []string
	for _, instance := range c.Status.Instances {
		if instance.Voter && len(instance.Volumes) == 0 { // its agent is not heard
			absent = append(absent, instance.Name)
		}
	}
	switch {
	case c.Status.Paused == api.ScopeAll:
		return "nothing fails over under the pause: pgkeel resume " + c.ID().String()
	case len(absent) > 0:
		return fmt.Sprintf("bring back %s; only if their volumes are lost for good, and at the risk of the last commits: pgkeel promote %s --powered-off %s",
			strings.Join(absent, " or "), c.ID(), strings.Join(absent, ","))
	}
	return "mend the instances below; pgkeel goes on by itself once enough of them are back"
}

func (e *examination) acceptance(c api.PostgresCluster) {
	switch c.Status.Paused {
	case api.ScopeAll:
		e.find(Warning, "it is paused: no changes, no failover and no backups", "pgkeel status %[1]s says why; then pgkeel resume %[1]s", c.ID())
	case api.ScopeChanges:
		e.find(Warning, "its changes are paused, by a person or after a rollout broke an instance", "pgkeel status %[1]s says why; then pgkeel resume %[1]s", c.ID())
	}
	accepted := meta.FindStatusCondition(c.Status.Conditions, api.ConditionAccepted)
	if accepted == nil {
		return
	}
	switch accepted.Reason {
	case "Refused":
		e.find(Problem, "its spec is refused: "+accepted.Message, "correct the spec, check it with pgkeel validate, and push")
	case "Failing":
		e.find(Problem, "its spec cannot be applied: "+accepted.Message, "remove that obstacle; pgkeel keeps trying")
	case "Orphaned":
		e.find(Warning, "nothing declares it any more, and it keeps running", "bring its spec back, or pgkeel destroy %s", c.ID())
	}
}

// instances prefers what Kubernetes says of a pod, which is nearer the cause than that its agent is silent.
func (e *examination) instances(c api.PostgresCluster) {
	severity := Problem
	if c.Status.Phase == api.Creating || c.Status.Phase == api.Updating {
		severity = Note // the way there has its unready pods; explainPod knows which are stuck
	}
	objects, explained := e.Namespaces[c.Namespace], map[string]bool{}
	pods := 0
	for _, pod := range objects.Pods {
		if pod.Labels[names.LabelCluster] == c.Name {
			pods++
			explained[pod.Name] = !ready(pod) && e.explainPod(Problem, pod, "the spec")
		}
	}
	if refusal := objects.warning("StatefulSet", c.Name, "FailedCreate"); refusal != "" && pods < int(*c.Spec.WithDefaults().Instances) {
		e.find(Problem, "Kubernetes refuses its pods: "+refusal, "change the quota or policy of the namespace, or the spec")
	}
	for _, instance := range c.Status.Instances {
		what := instance.Name + ": " + instance.Problem
		switch full := fullVolume(instance); {
		case explained[instance.Name]:
		case full != "":
			e.find(Problem, instance.Name+": its "+full+" volume is full", "raise %s, and push; the volumes grow without a restart", sizeFields[full])
		case instance.Problem == "":
		case instance.Foreign:
			e.find(Problem, what, "the volume itself is kept: %s", e.kubectl("delete", "pvc/"+names.Claim(instance.Name), "pod/"+instance.Name))
		case instance.Progress > 0:
			e.find(Note, fmt.Sprintf("%s, %d%% done", what, instance.Progress), "wait")
		case instance.Name == c.Status.Primary || severity == Note:
			e.find(severity, what, "%s", e.kubectl("logs", instance.Name))
		default:
			e.find(severity, what, "%s; if its data is at fault: pgkeel rebuild %s --instance %s", e.kubectl("logs", instance.Name), c.ID(), instance.Name)
		}
	}
}

var sizeFields = map[string]string{names.DataVolume: "storage.size", names.WALVolume: "storage.wal.size"}

func fullVolume(instance api.Instance) string {
	for _, volume := range []string{names.DataVolume, names.WALVolume} {
		if instance.Volumes[volume].Used == 100 {
			return volume
		}
	}
	return ""
}

func (e *examination) warnings(c api.PostgresCluster) {
	failing := cmp.Or(c.Status.Archive, &api.Archive{}).Failing
	if failing != "" {
		e.find(Problem, "WAL is not reaching the bucket, so the latest commits cannot be restored: "+failing,
			"check the store, and backup.url, backup.endpoint and the credentials' Secret; archiving resumes by itself")
	}
	for _, warning := range c.Status.Warnings {
		if failing == "" || !strings.Contains(warning, failing) {
			e.find(Warning, warning, "the warning goes with its cause; pgkeel log %s shows since when it stands", c.ID())
		}
	}
	if c.Status.Waiting != "" {
		e.find(Note, "waiting: "+c.Status.Waiting, "wait for the window, or go ahead now: pgkeel restart %s", c.ID())
	}
}
