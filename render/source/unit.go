package source

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

var (
	kindPath    = admit.Path{"kind"}
	versionPath = admit.Path{"apiVersion"}
)

// unit is what is built, and fails, as one: a kustomization or a plain file.
type unit struct {
	file string
	// yields are one for each of its parts, or one for the whole.
	yields []*yield
}

// yield is what a plain file or a Job gives. It depends on its inputs alone, so it can be kept.
type yield struct {
	specs []found
	// inputs are the files that kustomize read.
	inputs []string
	// problem says why there are no specs.
	problem            *Problem
	pending, separable bool
	configurations     []string
}

// found is a document of one of pgkeel's kinds, admitted or refused.
type found struct {
	id   names.Cluster
	kind string
	Declared
}

// isOurs tells pgkeel's documents, slips included, from those of other operators, one of which has a kind
// of the same name.
func isOurs(doc admit.Document) bool {
	version := versionPath.Text(doc)
	return strings.HasPrefix(strings.ToLower(version), "pgkeel") ||
		kindPath.Text(doc) == api.KindCluster && !strings.Contains(version, ".")
}

func ours(docs []any) []admit.Document {
	return slices.DeleteFunc(objects(docs), func(doc admit.Document) bool { return !isOurs(doc) })
}

// admitAll makes the yield of a unit's documents.
func (t *tree) admitAll(unit string, docs []any, inputs []string) *yield {
	y := &yield{inputs: inputs}
	// The inputs are parsed only when there is a fault to trace.
	fragments := sync.OnceValue(func() []fragment { return t.fragments(inputs) })
	for _, doc := range ours(docs) {
		s := found{kind: kindPath.Text(doc), id: names.Cluster{Namespace: admit.Namespace.Text(doc), Name: admit.Name.Text(doc)}}
		s.Unit = unit
		if s.kind == api.KindCluster {
			cluster, errs := admit.Cluster(doc)
			if cluster != nil {
				errs = reservedMetadata(cluster)
			}
			for _, fault := range errs {
				s.Problems = append(s.Problems, Problem{cmp.Or(blame(fragments(), doc, fault.Field), unit), fault.Error()})
			}
			if errs == nil {
				s.Cluster = cluster
			}
		}
		y.specs = append(y.specs, s)
	}
	return y
}

func (l *loader) declareUnit(u *unit) {
	for _, y := range u.yields {
		if y.pending {
			l.Broken[u.file], l.Pending[u.file] = Problem{u.file, "kustomize is still building it"}, true
			return
		} else if y.problem != nil {
			l.Broken[u.file] = *y.problem
			l.report(*y.problem)
			return
		}
	}
	if !slices.ContainsFunc(u.yields, func(y *yield) bool { return len(y.specs) > 0 }) {
		l.Empty[u.file] = true
	}
	for _, y := range u.yields {
		for _, s := range y.specs {
			l.declare(s)
		}
	}
}

func (l *loader) declare(s found) {
	switch first := l.Clusters[s.id]; {
	case s.kind == api.KindOperation:
		l.report(Problem{s.Unit, "an Operation runs only from the directory " + operationsDir})
	case s.kind != api.KindCluster:
		l.report(Problem{s.Unit, "kind: must be " + api.KindCluster})
	case s.id.Namespace == "" && l.reached[s.Unit]:
		// It is a base, to which its overlays give a namespace.
	case s.Cluster == nil && (validation.IsDNS1123Label(s.id.Namespace) != nil || validation.IsDNS1123Label(s.id.Name) != nil):
		l.report(s.Problems...)
	case first != nil:
		first.Cluster = nil
		first.Problems = append(slices.Clip(first.Problems), Problem{s.Unit, fmt.Sprintf("%s is also declared by %s", s.id, first.Unit)})
	default:
		l.Clusters[s.id] = new(s.Declared)
	}
}

// reservedMetadata refuses pgkeel's own labels and annotations, which would be copied to the object in Kubernetes.
func reservedMetadata(cluster *api.PostgresCluster) admit.Errors {
	var errs admit.Errors
	check := func(field string, entries map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			at := admit.Path{"metadata", field, key}
			if key == names.AnnotationPaused {
				errs = append(errs, admit.FieldError{Field: at, Message: "works only in Kubernetes; in Git, commit a pause flag"})
			} else if strings.HasPrefix(key, api.Group+"/") {
				errs = append(errs, admit.FieldError{Field: at, Message: "is set by pgkeel"})
			}
		}
	}
	check("labels", cluster.Labels)
	check("annotations", cluster.Annotations)
	return errs
}

// fragment is a spec or a patch, as it is written in an input.
type fragment struct {
	file string
	doc  admit.Document
}

func (t *tree) fragments(inputs []string) (fragments []fragment) {
	for _, input := range inputs {
		docs, _ := t.documents(input) // a generator's input need not be YAML
		for _, doc := range ours(docs) {
			fragments = append(fragments, fragment{input, doc})
		}
	}
	return fragments
}

// blame finds the file that a field of a built document came from: the last that gives it that value.
// There is none for inline patches and missing fields.
func blame(fragments []fragment, doc admit.Document, field admit.Path) string {
	value, ok := field.Find(doc)
	if !ok {
		return ""
	}
	for _, f := range slices.Backward(fragments) {
		written, ok := field.Find(f.doc)
		if ok && strings.Contains(admit.Name.Text(doc), admit.Name.Text(f.doc)) && fmt.Sprint(written) == fmt.Sprint(value) {
			return f.file
		}
	}
	return ""
}
