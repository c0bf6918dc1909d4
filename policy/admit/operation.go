package admit

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Actions are all that an Operation can do.
var Actions = []api.Action{
	api.Switchover, api.Restart, api.Rebuild, api.TakeBackup, api.Cutover, api.Restore, api.Promote, api.Destroy,
}

// Operation admits an Operation. Its cluster may be written as namespace/name in place of metadata.namespace.
func Operation(doc Document) (api.Operation, Errors) {
	var op api.Operation
	errs := Decode(doc, &op)
	if errs != nil {
		return op, errs
	}
	if namespace, name, ok := strings.Cut(op.Spec.Cluster, "/"); ok {
		if op.Metadata.Namespace != "" && op.Metadata.Namespace != namespace {
			errs.add(Path{"spec", "cluster"}, "names another namespace than metadata.namespace")
		}
		op.Metadata.Namespace, op.Spec.Cluster = namespace, name
	}
	errs.checkVersion(op.APIVersion)
	if validation.IsDNS1123Subdomain(op.Metadata.Name) != nil {
		errs.add(Name, "is required, in lower-case letters, digits, hyphens and dots")
	}
	if op.Metadata.Namespace == "" {
		errs.add(Namespace, "is required")
	} else {
		errs.checkNamespace(Namespace, op.Metadata.Namespace)
	}
	errs.checkClusterName(Path{"spec", "cluster"}, op.Spec.Cluster)

	errs.checkAction(op)
	if op.Spec.Expires.IsZero() {
		errs.add(Path{"spec", "expires"}, "is required, so that an old file cannot run again")
	}
	return op, errs
}

func (e *Errors) checkAction(op api.Operation) {
	s := op.Spec
	refuse := func(when bool, field, format string, args ...any) {
		if when {
			e.add(Path{"spec", field}, format, args...)
		}
	}
	if !slices.Contains(Actions, s.Action) {
		checkChoice(e, Path{"spec", "action"}, s.Action, Actions...)
		return
	}
	stranger := func(pod string) bool { return pod != op.Cluster().Pod(max(names.Ordinal(pod), 0)) }
	wholesale := []api.Action{api.TakeBackup, api.Cutover, api.Restore, api.Destroy}
	example := op.Cluster().Pod(1)

	refuse(s.Instance != "" && stranger(s.Instance), "instance", "must be a pod of the cluster, such as %s", example)
	refuse(s.Instance == "" && s.Action == api.Rebuild, "instance", "is required for a rebuild")
	refuse(s.Instance != "" && slices.Contains(wholesale, s.Action), "instance", "cannot be given: %s is for the whole cluster", s.Action)
	refuse(slices.Contains(s.PoweredOff, s.Instance), "instance", "cannot be one that is powered off")

	refuse(slices.ContainsFunc(s.PoweredOff, stranger) || len(s.PoweredOff) > MaxInstances, "poweredOff", "must be pods of the cluster, such as %s", example)
	refuse(len(s.PoweredOff) == 0 && s.Action == api.Promote, "poweredOff", "is required: name the pods to go on without, once their machines are off")
	refuse(len(s.PoweredOff) > 0 && s.Action != api.Promote, "poweredOff", "is for promote only")

	refuse(s.Token == "" && s.Action.NeedsToken(), "token", "is required, since %s can lose data; copy it from the cluster's status file", s.Action)
	refuse(s.Token != "" && !s.Action.NeedsToken(), "token", "is for restore, promote and destroy only")

	refuse(s.Target != bucket.Target{} && s.Action != api.Restore, "target", "is for restore only")
	e.checkTarget(Path{"spec", "target"}, s.Target)
}
