package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
)

// One resource can bear on another in kustomize in five ways. A part is separable if it has room for none:
//
//   - A directive reads one and writes another, or needs exactly one match. Only those that treat each resource
//     by itself are allowed.
//   - A reference follows a name. Other kinds are the same in every part, and nothing may refer to a cluster.
//   - Two have the same identity at some stage, which is an error. Once they are gathered, nothing may delete one
//     or change its identity except alike for both, so they still have the same at the end, where addUp looks.
//   - A base's configuration holds for the whole build. All parts must have the same.
//   - kustomize's own annotations steer all of the above. Nothing may mention them.
//
// Whatever is not known to be harmless counts as an obstacle, fields of later versions of kustomize included.
type separation struct {
	*guardedFS
	configurations []string
}

// reach is the resources that the directives of a kustomization act on.
type reach bool

const (
	// reachAll is that of the unit's kustomization and of its components.
	reachAll reach = true
	// reachOwn is that of a base, whose resources are all in one part.
	reachOwn reach = false
)

// separable judges a part that has been built.
func (g *guardedFS) separable() (ok bool, configurations []string) {
	s := separation{guardedFS: g}
	for _, docs := range g.parsed {
		if mentions(docs, ownAnnotations) {
			return false, nil
		}
	}
	// A generator that reads the kustomization itself would have been given the text of the part.
	if slices.Contains(g.inputs[1:], g.job.Kustomization) {
		return false, nil
	}
	ok = s.kustomization(path.Dir(g.job.Kustomization), reachAll)
	return ok, s.configurations
}

const ownAnnotations = "config.kubernetes.io"

func mentions(docs []any, text string) bool { return strings.Contains(fmt.Sprint(docs), text) }

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

func (s *separation) kustomization(dir string, r reach) bool {
	k, ok := s.kustomizations[dir]
	known := types.Kustomization{
		TypeMeta: k.TypeMeta, MetaData: k.MetaData, Resources: k.Resources, Components: k.Components, Configurations: k.Configurations,
		Namespace: k.Namespace, NamePrefix: k.NamePrefix, NameSuffix: k.NameSuffix, Images: k.Images, Patches: k.Patches,
		Labels: k.Labels, CommonLabels: k.CommonLabels, CommonAnnotations: k.CommonAnnotations, //nolint:staticcheck // deprecated, but in use
	}
	if r == reachAll {
		known.ConfigMapGenerator, known.SecretGenerator, known.GeneratorOptions = k.ConfigMapGenerator, k.SecretGenerator, k.GeneratorOptions
	}
	return ok && reflect.DeepEqual(k, known) &&
		all(k.Labels, func(label types.Label) bool { return len(label.FieldSpecs) == 0 }) &&
		all(k.Resources, func(entry string) bool { return s.resource(path.Join(dir, entry), r) }) &&
		all(k.Configurations, func(entry string) bool { return s.configuration(path.Join(dir, entry), r) }) &&
		all(k.Components, func(entry string) bool { return s.kustomization(path.Join(dir, entry), r) }) &&
		all(k.Patches, func(patch types.Patch) bool { return s.patch(dir, patch, r) })
}

func (s *separation) resource(name string, r reach) bool {
	if docs, isFile := s.parsed[name]; isFile {
		// At the top, a file with other kinds is in every part.
		return r == reachAll || onlyClusters(docs)
	}
	return s.kustomization(name, reachOwn)
}

func (s *separation) configuration(name string, r reach) bool {
	if r == reachOwn && !slices.Contains(s.configurations, name) {
		s.configurations = append(s.configurations, name)
	}
	type field struct {
		Group   string `json:"group"`
		Version string `json:"version"`
		Kind    string `json:"kind"`
		Path    string `json:"path"`
	}
	type reference struct {
		Group   string  `json:"group"`
		Version string  `json:"version"`
		Kind    string  `json:"kind"`
		Fields  []field `json:"fieldSpecs"`
	}
	inSpec := func(f field) bool { return strings.HasPrefix(f.Path, "spec/") }
	return all(s.parsed[name], func(value any) bool {
		var config struct {
			References []reference `json:"nameReference"`
			Images     []field     `json:"images"`
		}
		doc, ok := value.(admit.Document)
		return ok && decodeStrictly(doc, &config) && all(config.Images, inSpec) && all(config.References, func(to reference) bool {
			return to.Kind != "" && to.Kind != api.KindCluster && all(to.Fields, inSpec)
		})
	})
}

func (s *separation) patch(dir string, patch types.Patch, r reach) bool {
	docs, err := parseYAML([]byte(patch.Patch))
	if patch.Path != "" {
		docs = s.parsed[path.Join(dir, patch.Path)]
	}
	if err != nil || mentions(docs, ownAnnotations) || patch.Options != nil && patch.Options.AllowKindChange {
		return false
	}
	editable := []string{"/spec", "/metadata"}
	if r == reachAll {
		if patch.Target == nil || patch.Options != nil || mentions(docs, "$patch") {
			return false
		}
		editable = []string{"/spec", "/metadata/labels", "/metadata/annotations"}
	}
	within := func(pointer any) bool {
		return slices.ContainsFunc(editable, func(prefix string) bool { return strings.HasPrefix(fmt.Sprint(pointer), prefix) })
	}
	return all(docs, func(doc any) bool {
		// A strategic merge keeps the kind and the name unless its options say otherwise.
		operations, _ := doc.([]any)
		return all(operations, func(value any) bool {
			operation, _ := value.(admit.Document)
			return within(operation["path"]) && (operation["op"] != "move" || within(operation["from"]))
		})
	})
}

func decodeStrictly(doc admit.Document, into any) bool {
	text, err := json.Marshal(doc)
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return err == nil && decoder.Decode(into) == nil
}
