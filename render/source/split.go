package source

import (
	"encoding/json"
	"hash/crc32"
	"maps"
	"path"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
)

// kustomize compares every resource with every other, several times. So a kustomization with a long list of
// resources is built in parts: copies of it that each list a few. separable.go says when that gives the same.
const (
	// splitFrom is the length of the list from which parts pay.
	splitFrom = 32
	// partSize is the mean number of entries in a part.
	partSize = 16
	// maxShared is how many files of other kinds there may be. Each is listed in every part, for the clusters
	// that refer to it.
	maxShared = 32
)

// split returns the jobs for a kustomization: its parts, or else the whole.
func (l *loader) split(file string) []Job {
	whole := []Job{{Kustomization: file}}
	o := ofFile(&l.cache.outlines, l.tree, file, func() *outline { return l.outline(file) })
	if o == nil {
		return whole
	}
	var shared []string
	groups := [][]string{nil}
	for _, entry := range o.resources {
		switch l.holding(path.Join(path.Dir(file), entry)) {
		case holdsFault:
			return whole
		case holdsOthers:
			shared = append(shared, entry)
		case holdsClusters:
			// The names decide where a part begins, so that adding or removing an entry changes no other part.
			if len(groups[0]) > 0 && crc32.ChecksumIEEE([]byte(entry))%partSize == 0 {
				groups = append(groups, nil)
			}
			groups[len(groups)-1] = append(groups[len(groups)-1], entry)
		}
	}
	if len(groups) == 1 || len(shared) > maxShared {
		return whole
	}
	jobs := make([]Job, len(groups))
	for i, group := range groups {
		jobs[i] = Job{file, o.with(slices.Concat(shared, group))}
	}
	return jobs
}

// outline is a kustomization taken apart.
type outline struct {
	fields    map[string]json.RawMessage
	resources []string
}

func (o *outline) with(resources []string) string {
	fields := maps.Clone(o.fields)
	// Neither strings nor valid JSON can fail to be encoded.
	fields["resources"], _ = json.Marshal(resources)
	text, _ := json.Marshal(fields)
	return string(text)
}

// outline is nil unless the list is long, and the kustomization reads the same when it is put together again.
func (t *tree) outline(file string) *outline {
	text, err := t.text(file)
	if err != nil {
		return nil
	}
	docs, _ := parseYAML(text)
	if len(docs) != 1 {
		return nil
	}
	doc, _ := docs[0].(admit.Document)
	if listed, _ := doc["resources"].([]any); len(listed) < splitFrom {
		return nil
	}
	var o outline
	var original, again types.Kustomization
	asJSON, err := yaml.YAMLToJSON(text)
	if err != nil || json.Unmarshal(asJSON, &o.fields) != nil || original.Unmarshal(text) != nil {
		return nil
	}
	o.resources, original.Resources = original.Resources, []string{"."}
	if again.Unmarshal([]byte(o.with(original.Resources))) != nil || !reflect.DeepEqual(original, again) {
		return nil
	}
	return &o
}

// holding is what an entry of the list holds.
type holding int

const (
	holdsFault holding = iota
	holdsClusters
	holdsOthers
)

func (l *loader) holding(name string) holding {
	if isDir, _ := l.isDir(name); isDir {
		return holdsClusters // or else its part will not be separable
	}
	return ofFile(&l.cache.holdings, l.tree, name, func() holding {
		switch docs, err := l.documents(name); {
		case err != nil:
			return holdsFault
		case onlyClusters(docs):
			return holdsClusters
		}
		return holdsOthers
	})
}

func onlyClusters(docs []any) bool {
	return !slices.ContainsFunc(docs, func(value any) bool {
		doc, _ := value.(admit.Document)
		return kindPath.Text(doc) != api.KindCluster || versionPath.Text(doc) != api.Group+"/"+api.Version
	})
}

// addUp says whether the parts together are what kustomize would make of the whole. If they hold a fault or a
// name twice, only the whole can tell what kustomize makes of that.
func addUp(parts []*yield) bool {
	seen := map[names.Cluster]bool{}
	for _, part := range parts {
		if part.problem != nil || !part.separable || !slices.Equal(part.configurations, parts[0].configurations) {
			return false
		}
		for _, s := range part.specs {
			// Where the name or the namespace is not text, kustomize has its own idea of it.
			if seen[s.id] || s.id.Name == "" || s.id.Namespace == "" {
				return false
			}
			seen[s.id] = true
		}
	}
	return true
}
