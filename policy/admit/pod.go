package admit

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// maxText bounds an annotation and an environment variable.
const maxText = 4096

var variableName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,127}$`)

// These are path.Match patterns.
var (
	ownKeys = []string{
		api.Group + "/*", "app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/managed-by",
		"statefulset.kubernetes.io/*", "apps.kubernetes.io/*", "controller-revision-hash", "*.security.*.kubernetes.io/*",
	}
	ownVariables = []string{
		"PG*", "LD_*", "PATH", "GCONV_PATH", "GLIBC_TUNABLES", "OPENSSL_*", "GODEBUG", "GOGC", "GOMAXPROCS", "GOMEMLIMIT",
	}
	// keySecrets hold the private keys of this or any other cluster in the namespace.
	keySecrets = []string{names.Cluster{Name: "*"}.CASecret(), names.Cluster{Name: "*"}.TLSSecret()}
)

// checkPod covers the fields that go into the pods. The affinity's values are left to the API server.
func (e *Errors) checkPod(spec api.Spec) {
	at := Path{"spec"}
	e.checkPlacement(at, spec.NodeSelector, spec.Tolerations)
	e.checkMetadata(at.child("labels"), at.child("annotations"), spec.Labels, spec.Annotations)
	checkEach(e, at.child("env"), spec.Env, maxEntries, variableFault)
	checkEach(e, at.child("imagePullSecrets"), spec.ImagePullSecrets, maxEntries, func(name string, _ bool) string {
		if validation.IsDNS1123Subdomain(name) != nil {
			return "is not the name of a Secret"
		}
		return ""
	})
	if account := spec.ServiceAccountName; account != "" && validation.IsDNS1123Subdomain(account) != nil {
		e.add(at.child("serviceAccountName"), "must be the name of a ServiceAccount")
	}
	switch class := spec.PriorityClassName; {
	case class != "" && validation.IsDNS1123Subdomain(class) != nil:
		e.add(at.child("priorityClassName"), "must be the name of a PriorityClass")
	case strings.HasPrefix(class, "system-"):
		e.add(at.child("priorityClassName"), "cannot be one of Kubernetes' own")
	}
}

func (e *Errors) checkPlacement(at Path, nodeSelector map[string]string, tolerations map[string]corev1.Toleration) {
	e.checkLabels(at.child("nodeSelector"), nodeSelector)
	checkEach(e, at.child("nodeSelector"), nodeSelector, maxEntries, func(_, _ string) string { return "" })
	checkEach(e, at.child("tolerations"), tolerations, maxEntries, tolerationFault)
}

// checkMetadata is for what a spec adds to objects of pgkeel's.
func (e *Errors) checkMetadata(labelsAt, annotationsAt Path, labels, annotations map[string]string) {
	e.checkLabels(labelsAt, labels)
	e.checkAnnotations(annotationsAt, annotations)
	checkEach(e, labelsAt, labels, maxEntries, metadataFault)
	checkEach(e, annotationsAt, annotations, maxEntries, metadataFault)
}

func metadataFault(key, value string) string {
	switch {
	case matchesAny(ownKeys, key):
		return "is set by pgkeel or Kubernetes"
	case len(value) > maxText:
		return "is longer than 4096 bytes"
	}
	return ""
}

func variableFault(name string, v api.Variable) string {
	source := v.Secret + v.ConfigMap
	switch {
	case !variableName.MatchString(name):
		return "is not the name of a variable"
	case matchesAny(ownVariables, name):
		return "cannot be set: it steers PostgreSQL, the agent or what they load"
	case len(v.Value) > maxText || strings.ContainsRune(v.Value, 0):
		return "must be text of up to 4096 bytes"
	case v.Secret != "" && v.ConfigMap != "", source != "" && v.Value != "":
		return "takes one of value, secret and configMap"
	case source == "" && v.Key == "":
	case validation.IsDNS1123Subdomain(source) != nil:
		return "needs the name of a secret or configMap"
	case validation.IsConfigMapKey(v.Key) != nil:
		return "needs the key to read"
	case matchesAny(keySecrets, v.Secret):
		return "cannot read a Secret whose name ends in -ca or -tls, where pgkeel keeps private keys"
	case matchesAny(privateKeysOf(v.Secret), v.Key):
		return "cannot read a cluster's keyring"
	}
	return ""
}

func tolerationFault(_ string, t corev1.Toleration) string {
	exists := t.Operator == corev1.TolerationOpExists
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	switch {
	case !exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual:
		return "operator must be Equal or Exists"
	case t.Key == "" && !exists:
		return "needs a key, or the operator Exists"
	case t.Key != "" && validation.IsQualifiedName(t.Key) != nil, validation.IsValidLabelValue(t.Value) != nil:
		return "key and value must be those of a taint"
	case exists && t.Value != "":
		return "takes no value with the operator Exists"
	case !slices.Contains(effects, t.Effect):
		return "effect must be NoSchedule, PreferNoSchedule or NoExecute"
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		return "takes tolerationSeconds only with the effect NoExecute"
	}
	return ""
}
