package scaffold

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// Reference is a field that names an object of some kind.
type Reference struct {
	Kind string
	// Path is in kustomize's form. That has no wildcard for the keys of a map, so each variable and role needs its own.
	Path string
}

// fixedReferences are at the same place in every spec.
func fixedReferences() []Reference {
	secret, password := new(bucket.Reference), new(inside.Password)
	store := bucket.Store{CA: secret, Encryption: secret, Credentials: new(bucket.Credentials)}
	spec := api.Spec{Backup: &api.Backup{Store: store}, TLS: new(api.TLS)}
	spec.Restore, spec.Superuser = &origin.Restore{Store: &store}, &inside.Login{Password: password}
	spec.Import = &origin.Import{Password: password, CA: secret, Certificate: "any"}
	return append(References(spec),
		Reference{"PriorityClass", "spec/priorityClassName"}, Reference{"ServiceAccount", "spec/serviceAccountName"},
		Reference{"StorageClass", "spec/storage/class"}, Reference{"StorageClass", "spec/storage/wal/class"})
}

// plainKey is one that kustomize takes for a key in a path, and not for an index, a filter or a separator.
var plainKey = regexp.MustCompile(`^[\pL_][\pL\pN_.@$-]*$`)

// References are the fields of a spec that name a Secret or a ConfigMap, as far as kustomize can reach them.
func References(spec api.Spec) []Reference {
	var all []Reference
	for _, use := range admit.SecretUses(spec) {
		if !slices.ContainsFunc(use.Field, func(key string) bool { return !plainKey.MatchString(key) }) {
			all = append(all, Reference{"Secret", strings.Join(use.Field, "/")})
		}
	}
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
	all := slices.Concat(fixedReferences(), references)
	slices.SortFunc(all, func(a, b Reference) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Path, b.Path)) })
	c := configuration{Images: []fieldSpec{ours("spec/postgres/image"), ours("spec/pooler/image")}}
	for _, reference := range slices.Compact(all) {
		if n := len(c.NameReference); n == 0 || c.NameReference[n-1].Kind != reference.Kind {
			c.NameReference = append(c.NameReference, nameReference{Kind: reference.Kind})
		}
		last := &c.NameReference[len(c.NameReference)-1]
		last.FieldSpecs = append(last.FieldSpecs, ours(reference.Path))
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
