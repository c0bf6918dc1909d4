package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	// docs are its documents of pgkeel's kinds.
	docs []admit.Document
	// inputs are the files that kustomize read.
	inputs []string
	// fragments are the specs and patches in those files. They are read only when there is a fault to trace.
	fragments []fragment
	// problem says why the unit could not be built.
	problem *Problem
}

type fragment struct {
	file string
	doc  admit.Document
}

// isOurs tells pgkeel's documents, slips included, from those of other operators, one of which has a kind
// of the same name.
func isOurs(doc admit.Document) bool {
	version := versionPath.Text(doc)
	return strings.HasPrefix(strings.ToLower(version), "pgkeel") ||
		kindPath.Text(doc) == api.KindCluster && !strings.Contains(version, ".")
}

func (l *loader) build(file string) (*unit, error) {
	u := &unit{file: file}
	if !isKustomization(file) {
		u.add(l.documents(file))
		return u, nil
	}
	built, err := l.builder.Build(file)
	u.inputs, u.problem = built.Inputs, built.Problem
	for _, text := range built.Documents {
		u.add(parseYAML([]byte(text)))
	}
	return u, err
}

func (u *unit) add(docs []any, err error) {
	if err != nil {
		u.problem = &Problem{u.file, err.Error()}
	}
	u.docs = append(u.docs, ours(docs)...)
}

func ours(docs []any) []admit.Document {
	return slices.DeleteFunc(objects(docs), func(doc admit.Document) bool { return !isOurs(doc) })
}

func (l *loader) declare(u *unit, doc admit.Document) {
	switch kindPath.Text(doc) {
	case api.KindCluster:
	case api.KindOperation:
		l.report(Problem{u.file, "an Operation runs only from the directory " + operationsDir})
		return
	default:
		l.report(Problem{u.file, "kind: must be " + api.KindCluster})
		return
	}
	id := names.Cluster{Namespace: admit.Namespace.Text(doc), Name: admit.Name.Text(doc)}
	if id.Namespace == "" && l.reached[u.file] {
		return // a base, to which its overlays give a namespace
	}
	cluster, errs := admit.Cluster(doc)
	if cluster != nil {
		errs = reservedMetadata(cluster)
	}
	declared := &Declared{Unit: u.file}
	for _, fault := range errs {
		declared.Problems = append(declared.Problems, Problem{l.blame(u, doc, fault.Field), fault.Error()})
	}
	switch first := l.Clusters[id]; {
	case validation.IsDNS1123Label(id.Namespace) != nil || validation.IsDNS1123Label(id.Name) != nil:
		l.report(declared.Problems...)
	case first != nil:
		first.Cluster = nil
		first.Problems = append(first.Problems, Problem{u.file, fmt.Sprintf("%s is also declared by %s", id, first.Unit)})
	case errs != nil:
		l.Clusters[id] = declared
	default:
		declared.Cluster = cluster
		l.Clusters[id] = declared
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

// blame finds the file that a field of a built document came from: the last that gives it that value.
// Inline patches and missing fields fall to the unit.
func (l *loader) blame(u *unit, doc admit.Document, field admit.Path) string {
	value, ok := field.Find(doc)
	if !ok {
		return u.file
	}
	if u.fragments == nil {
		for _, input := range u.inputs {
			docs, _ := l.documents(input) // a generator's input need not be YAML
			for _, doc := range ours(docs) {
				u.fragments = append(u.fragments, fragment{input, doc})
			}
		}
	}
	for _, f := range slices.Backward(u.fragments) {
		written, ok := field.Find(f.doc)
		if ok && strings.Contains(admit.Name.Text(doc), admit.Name.Text(f.doc)) && fmt.Sprint(written) == fmt.Sprint(value) {
			return f.file
		}
	}
	return u.file
}
