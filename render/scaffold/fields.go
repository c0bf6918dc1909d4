package scaffold

import (
	"cmp"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Reference is a field that names an object of some kind.
type Reference struct {
	Kind string
	// Path is in kustomize's form. That has no wildcard for the keys of a map, so each variable needs its own.
	Path string
}

var fixedReferences = []Reference{
	{"PriorityClass", "spec/priorityClassName"},
	{"StorageClass", "spec/storage/class"},
	{"StorageClass", "spec/storage/wal/class"},
}

// References are the fields of a spec that name a Secret or a ConfigMap.
func References(spec api.Spec) []Reference {
	var all []Reference
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		if spec.Env[name].Secret != "" {
			all = append(all, Reference{"Secret", "spec/env/" + name + "/secret"})
		}
		if spec.Env[name].ConfigMap != "" {
			all = append(all, Reference{"ConfigMap", "spec/env/" + name + "/configMap"})
		}
	}
	return all
}

// configuration is the content of FieldsFile.
type configuration struct {
	Images        []fieldSpec     `json:"images"`
	NameReference []nameReference `json:"nameReference"`
}

type nameReference struct {
	Kind       string      `json:"kind"`
	FieldSpecs []fieldSpec `json:"fieldSpecs"`
}

type fieldSpec struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`
	Path  string `json:"path"`
}

func ours(path string) fieldSpec { return fieldSpec{api.Group, api.KindCluster, path} }

func fieldsFor(references []Reference) ([]byte, error) {
	all := slices.Concat(fixedReferences, references)
	slices.SortFunc(all, func(a, b Reference) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Path, b.Path)) })
	c := configuration{Images: []fieldSpec{ours("spec/postgres/image")}}
	for _, reference := range slices.Compact(all) {
		c.NameReference = append(c.NameReference, nameReference{reference.Kind, []fieldSpec{ours(reference.Path)}})
	}
	text, err := yaml.Marshal(c)
	return append([]byte("# Written by pgkeel init: the fields of a PostgresCluster that name an image or another object.\n"), text...), err
}

// Listed are the references in a FieldsFile. One that cannot be read lists none, and kustomize says what is wrong with it.
func Listed(fields []byte) []Reference {
	var c configuration
	if yaml.Unmarshal(fields, &c) != nil {
		return nil
	}
	var all []Reference
	for _, reference := range c.NameReference {
		for _, field := range reference.FieldSpecs {
			all = append(all, Reference{reference.Kind, field.Path})
		}
	}
	return all
}
