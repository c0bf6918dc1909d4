package source

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/pgkeel/pgkeel/policy/admit"
)

// role is what a kustomization uses a file for. A file with several is inspected for the highest.
type role int

const (
	roleUnknown role = iota
	roleData         // the content of a generated ConfigMap or Secret, in any format
	roleYAML
)

// remote matches whatever kustomize would fetch or clone. It does so behind the back of the file system that
// it is given, so such references must never reach it.
var remote = regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]*:|[a-z][a-z0-9-]*@|github\.com/)`)

// inspect checks a file before kustomize reads it, and returns what kustomize is to see.
func (g *guardedFS) inspect(name string, data []byte) ([]byte, error) {
	if g.roles[name] == roleData && !isKustomization(name) {
		return data, nil
	}
	text, err := plainText(data)
	if err != nil {
		return nil, err
	}
	if g.parsed[name], err = parseYAML(text); err != nil {
		return nil, err
	}
	if isKustomization(name) {
		return text, g.inspectKustomization(path.Dir(name), text)
	}
	return text, nil
}

func (g *guardedFS) inspectKustomization(dir string, text []byte) error {
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return err
	}
	k.FixKustomization()
	g.kustomizations[dir] = k
	switch {
	case len(k.HelmCharts) > 0:
		return errors.New("helmCharts: are not supported")
	case len(k.OpenAPI) > 0:
		return errors.New("openapi: is not supported, because kustomize would apply it to other units too")
	}
	in := inspection{guardedFS: g, dir: dir}
	in.files("resources", roleYAML, k.Resources...)
	in.files("components", roleYAML, k.Components...)
	in.files("crds", roleYAML, k.Crds...)
	in.files("configurations", roleYAML, k.Configurations...)
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // deprecated, but in use
		in.files("patches", roleYAML, patch.Path)
		in.inline("patches", patch.Patch)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // deprecated, but in use
		in.fileOrInline("patchesStrategicMerge", string(patch))
	}
	for _, replacement := range k.Replacements {
		in.files("replacements", roleYAML, replacement.Path)
	}
	for _, generator := range k.ConfigMapGenerator {
		in.sources("configMapGenerator", slices.Concat(generator.FileSources, generator.EnvSources)...)
	}
	for _, generator := range k.SecretGenerator {
		in.sources("secretGenerator", slices.Concat(generator.FileSources, generator.EnvSources)...)
	}
	in.plugins("generators", k.Generators)
	in.plugins("transformers", k.Transformers)
	in.plugins("validators", k.Validators)
	return in.err
}

// inspection checks the references of one kustomization, and keeps the first fault.
type inspection struct {
	*guardedFS
	dir string
	err error
}

func (in *inspection) fail(field string, err error) {
	if in.err == nil && err != nil {
		in.err = fmt.Errorf("%s: %w", field, err)
	}
}

func (in *inspection) files(field string, use role, references ...string) {
	for _, reference := range references {
		switch name := path.Join(in.dir, reference); {
		case reference == "":
		case remote.MatchString(reference):
			in.fail(field, fmt.Errorf("%s is remote; copy it into the repository", reference))
		case path.IsAbs(reference) || name == ".." || strings.HasPrefix(name, "../"):
			in.fail(field, fmt.Errorf("%s leaves the repository", reference))
		default:
			if _, err := in.tree.isDir(name); err != nil {
				in.fail(field, fmt.Errorf("%s %w", reference, err))
			}
			in.roles[name] = max(in.roles[name], use)
		}
	}
}

// sources checks a generator's files, each of which may be written key=file.
func (in *inspection) sources(field string, sources ...string) {
	for _, source := range sources {
		if key, file, ok := strings.Cut(source, "="); ok && !remote.MatchString(key) {
			source = file
		}
		in.files(field, roleData, source)
	}
}

// inline parses YAML that is written inside a string.
func (in *inspection) inline(field, text string) []admit.Document {
	docs, err := parseYAML([]byte(text))
	in.fail(field, err)
	return objects(docs)
}

// fileOrInline checks an entry that is either, and returns its documents if it is inline. kustomize falls back
// from one reading to the other, so a remote reference is refused whatever else the entry might be.
func (in *inspection) fileOrInline(field, entry string) []admit.Document {
	docs := in.inline(field, entry)
	if len(docs) == 0 || strings.HasPrefix(strings.ToLower(entry), "http") {
		in.files(field, roleYAML, entry)
	}
	return docs
}

func (in *inspection) plugins(field string, entries []string) {
	for _, entry := range entries {
		configs := in.fileOrInline(field, entry)
		if len(configs) == 0 && in.err == nil {
			// This also refuses a directory, whose kustomization could patch a remote reference into its output.
			docs, err := in.tree.documents(path.Join(in.dir, entry))
			if err != nil {
				in.fail(field, fmt.Errorf("%s %w", entry, err))
			}
			configs = objects(docs)
		}
		for _, config := range configs {
			if versionPath.Text(config) != "builtin" {
				in.fail(field, errors.New("only those with apiVersion builtin are supported"))
			}
			in.pluginField(field, "", config)
		}
	}
}

// pluginField finds the references in a plugin's configuration, which kustomize reads without regard to case.
func (in *inspection) pluginField(field, key string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			in.pluginField(field, key, item)
		}
	case admit.Document:
		// Deeper down, a path is one inside an object.
		for child, entry := range value {
			if key == "" || strings.EqualFold(key, "replacements") {
				in.pluginField(field, child, entry)
			}
		}
	case string:
		switch is := func(name string) bool { return strings.EqualFold(key, name) }; {
		case is("path"), is("targetFilePath"):
			in.files(field, roleYAML, value)
		case is("paths"):
			in.fileOrInline(field, value)
		case is("files"), is("envs"), is("env"):
			in.sources(field, value)
		case is("patch"), is("patches"), is("jsonOp"):
			in.inline(field, value)
		}
	}
}
