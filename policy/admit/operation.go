package admit

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// reserved are the actions that have a name but cannot be run.
var reserved = []api.Action{"restart", "rebuild", "backup", "cutover", "restore", "promote", "destroy"}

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
		errs.checkNamespace(op.Metadata.Namespace)
	}
	errs.checkClusterName(Path{"spec", "cluster"}, op.Spec.Cluster)

	switch action := op.Spec.Action; {
	case slices.Contains(reserved, action):
		errs.add(Path{"spec", "action"}, "%s is not available in this version of pgkeel", action)
	case action != api.Switchover:
		errs.add(Path{"spec", "action"}, "must be %s", api.Switchover)
	}
	if pod := op.Spec.Instance; pod != "" && pod != op.Cluster().Pod(max(names.Ordinal(pod), 0)) {
		errs.add(Path{"spec", "instance"}, "must be a pod of the cluster, such as %s", op.Cluster().Pod(1))
	}
	if op.Spec.Expires.IsZero() {
		errs.add(Path{"spec", "expires"}, "is required, so that an old file cannot run again")
	}
	return op, errs
}
