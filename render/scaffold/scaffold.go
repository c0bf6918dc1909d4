// Package scaffold owns what a repository needs besides its specs: the chart's values, the schema for editors and
// the kustomize configuration. It also lays out a new repository.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

//go:embed files
var files embed.FS

// Files are contents by name, from the root of the repository.
type Files = map[string][]byte

// FieldsFile tells kustomize which fields name an image or another object.
const FieldsFile = ".pgkeel/kustomize/fields.yaml"

// Generated are the files that follow pgkeel's version and the specs' References, and that nobody edits.
func Generated(references []Reference) (Files, error) {
	schema, schemaErr := Schema()
	operation, operationErr := OperationSchema()
	component, componentErr := files.ReadFile("files/component.yaml")
	fields, fieldsErr := fieldsFor(references)
	return Files{
		".pgkeel/schema.json":                  schema,
		".pgkeel/operation.schema.json":        operation,
		".pgkeel/kustomize/kustomization.yaml": component,
		FieldsFile:                             fields,
	}, errors.Join(schemaErr, operationErr, componentErr, fieldsErr)
}

// Start describes a new repository.
type Start struct {
	Cluster                         names.Cluster
	URL, Branch, Path, StatusBranch string
}

// Files are the values and a first cluster, as a base with one overlay.
func (s Start) Files() (Files, error) {
	if !fs.ValidPath(s.Path) || s.Path == "bases" {
		return nil, fmt.Errorf("the path must be a directory of the repository other than bases, not %q", s.Path)
	}
	if address, err := url.Parse(s.URL); err == nil && strings.HasPrefix(address.Scheme, "http") {
		address.User = nil // a person's credentials are not for the repository to hold
		s.URL = address.String()
	}
	base, overlay := path.Join("bases", s.Cluster.Name), path.Join(s.Path, s.Cluster.Namespace, s.Cluster.Name)
	spec := path.Join(base, "cluster.yaml")
	templates, err := template.New("").Funcs(template.FuncMap{
		"text": asText,
		"base": func() string { return strings.Repeat("../", strings.Count(overlay, "/")+1) + base },
	}).ParseFS(files, "files/*.tmpl")
	if err != nil {
		return nil, err
	}
	made := Files{}
	for name, source := range map[string]string{
		ValuesFile:                               "values.tmpl",
		spec:                                     "cluster.tmpl",
		path.Join(base, "kustomization.yaml"):    "base.tmpl",
		path.Join(overlay, "kustomization.yaml"): "overlay.tmpl",
	} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, source, s); err != nil {
			return nil, err
		}
		made[name] = text.Bytes()
	}
	return made, s.check(made[spec])
}

// check holds the first cluster, and so its name, to the rules for any other.
func (s Start) check(spec []byte) error {
	var doc admit.Document
	if err := yaml.Unmarshal(spec, &doc); err != nil {
		return err
	}
	doc["metadata"] = admit.Document{"name": s.Cluster.Name, "namespace": s.Cluster.Namespace}
	if _, errs := admit.Cluster(doc); errs != nil {
		return fmt.Errorf("%s %s: %s", api.KindCluster, s.Cluster, errs)
	}
	return nil
}

// asText quotes what YAML would read as something else, such as a namespace called no.
func asText(value string) (string, error) {
	text, err := yaml.Marshal(value)
	return strings.TrimSpace(string(text)), err
}
