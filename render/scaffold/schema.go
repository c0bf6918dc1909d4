package scaffold

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/charts"
	"github.com/pgkeel/pgkeel/policy/api"
)

type node = map[string]any

// Schema is the JSON Schema of a PostgresCluster, for editors. It is made from the CRD each time, so the two
// cannot differ.
func Schema() ([]byte, error) {
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema node }
			}
		}
	}
	if err := yaml.Unmarshal(charts.CRD, &crd); err != nil {
		return nil, fmt.Errorf("reading the CRD: %w", err)
	}
	schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	tighten(schema)
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", api.KindCluster
	schema["required"] = []string{"apiVersion", "kind", "metadata", "spec"}
	maps.Copy(schema["properties"].(node), node{
		"apiVersion": node{"type": "string", "enum": []string{api.GroupVersion}},
		"kind":       node{"type": "string", "enum": []string{api.KindCluster}},
		"metadata": node{"type": "object", "required": []string{"name"}, "properties": node{
			"name":      node{"type": "string", "description": "Name also names the pods, Services and Secrets."},
			"namespace": node{"type": "string", "description": "Namespace may be left to a kustomization."},
		}},
		"status": node{"description": "Status is ignored in Git."},
	})
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

// tighten makes unknown fields an error, as they are to pgkeel. Kubernetes prunes them instead, so a CRD cannot say that.
func tighten(schema node) {
	maps.DeleteFunc(schema, func(key string, _ any) bool { return strings.HasPrefix(key, "x-kubernetes-") })
	// Kubernetes calls a quantity an integer or a string, but takes 0.5 too.
	if _, quantity := schema["anyOf"]; quantity {
		delete(schema, "anyOf")
		schema["type"] = []string{"number", "string"}
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if child, ok := schema[key].(node); ok {
			tighten(child)
		}
	}
	if properties, ok := schema["properties"].(node); ok {
		schema["additionalProperties"] = false
		for _, child := range properties {
			tighten(child.(node))
		}
	}
}
