package scaffold

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/charts"
	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

type node = map[string]any

// Schema is the JSON Schema of a PostgresCluster, for editors. It is made from the CRD each time, so the two
// cannot differ.
func Schema() ([]byte, error) {
	schema, err := clusterSchema()
	if err != nil {
		return nil, err
	}
	fields(schema)["status"] = node{"description": "Status is ignored in Git."}
	return publish(schema, api.KindCluster, node{
		"name":      node{"type": "string", "description": "Name also names the pods, Services and Secrets."},
		"namespace": node{"type": "string", "description": "Namespace may be left to a kustomization."},
	})
}

// OperationSchema is the JSON Schema of an Operation.
func OperationSchema() ([]byte, error) {
	var schema node
	cluster, clusterErr := clusterSchema()
	text, err := files.ReadFile("files/operation.yaml")
	if err = errors.Join(clusterErr, err, yaml.Unmarshal(text, &schema)); err != nil {
		return nil, err
	}
	target := node{}
	for field := range reflect.TypeFor[bucket.Target]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		target[name] = fields(cluster, "spec", "restore")[name]
	}
	spec := fields(schema, "spec")
	spec["target"].(node)["properties"], spec["action"].(node)["enum"] = target, admit.Actions
	return publish(schema, api.KindOperation, node{
		"name":      node{"type": "string", "description": "Name is for people."},
		"namespace": node{"type": "string", "description": "Namespace is that of the cluster."},
	})
}

func clusterSchema() (node, error) {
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
	return crd.Spec.Versions[0].Schema.OpenAPIV3Schema, nil
}

// fields are the properties of the object at that path.
func fields(schema node, path ...string) node {
	for _, name := range path {
		schema = fields(schema)[name].(node)
	}
	return schema["properties"].(node)
}

func publish(schema node, kind string, metadata node) ([]byte, error) {
	tighten(schema)
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", kind
	schema["required"] = []string{"apiVersion", "kind", "metadata", "spec"}
	maps.Copy(fields(schema), node{
		"apiVersion": node{"type": "string", "enum": []string{api.GroupVersion}},
		"kind":       node{"type": "string", "enum": []string{kind}},
		"metadata":   node{"type": "object", "required": []string{"name"}, "properties": metadata},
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
