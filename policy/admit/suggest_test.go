package admit_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
)

func TestAnUnknownFieldNamesTheOneThatWasMeant(t *testing.T) {
	for text, want := range map[string]string{
		"spec: {storage: {szie: 1Gi}}":                   "size",
		"spec: {instance: 3}":                            "instances",
		"spec: {failure_timeout: 3s}":                    "failureTimeout",
		"spec: {replicas: 3}":                            "instances",
		"spec: {imageName: x}":                           "spec.postgres.image",
		"spec: {size: 1Gi}":                              "spec.storage.size",
		"spec: {postgres: {storage: {}}}":                "spec.storage",
		"instances: 3":                                   "spec.instances",
		"spec: {maintenance: {night: {timezone: UTC}}}":  "timeZone",
		"spec: {storage: {wal: {storageClassName: a}}}":  "class",
		"spec: {resources: {claims: [{requesst: a}]}}":   "request",
		"metadata: {namspace: a}":                        "namespace",
		"spec: {storage: {tier: fast}}":                  "",
		"spec: {" + strings.Repeat("x", 1000) + ": yes}": "",
	} {
		var doc admit.Document
		if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
			t.Fatal(err)
		}
		_, errs := admit.Cluster(doc)
		if want != "" {
			want = "; did you mean " + want + "?"
		}
		if len(errs) != 1 || errs[0].Message != "unknown field"+want {
			t.Errorf("%.60s: %s, want unknown field%s", text, errs, want)
		}
	}
}
