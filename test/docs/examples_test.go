package docs

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/lint"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/test/need"
)

// A fragment is laid over one of these.
const (
	cluster = `{apiVersion: pgkeel.dev/v1, kind: PostgresCluster, metadata: {name: example, namespace: prod},
  spec: {postgres: {image: "postgres:18"}, storage: {size: 1Gi}, backup: {url: "s3://bucket"}, pooler: {image: pgbouncer}}}`
	operation = `{apiVersion: pgkeel.dev/v1, kind: Operation, metadata: {name: example, namespace: prod},
  spec: {cluster: shop, expires: "2030-01-01T00:00:00Z"}}`
)

func admitCluster(doc admit.Document) error {
	admitted, errs := admit.Cluster(doc)
	if errs != nil {
		return errors.New(errs.String())
	}
	admitted.Spec.Pooler = nil // the fragment may not have asked for it
	if doubts := lint.Doubts(admitted.Spec); doubts != nil {
		return errors.New(strings.Join(doubts, "; "))
	}
	return nil
}

func admitOperation(doc admit.Document) error {
	if _, errs := admit.Operation(doc); errs != nil {
		return errors.New(errs.String())
	}
	return nil
}

func merge(into, from admit.Document) {
	for key, value := range from {
		inner, isMap := value.(admit.Document)
		if outer, wasMap := into[key].(admit.Document); isMap && wasMap {
			merge(outer, inner)
		} else {
			into[key] = value
		}
	}
}

func over(t *testing.T, base string, at admit.Path, fragment admit.Document) (doc admit.Document) {
	check(t, yaml.Unmarshal([]byte(base), &doc))
	place, _ := at.Find(doc)
	merge(place.(admit.Document), fragment)
	return doc
}

func installs(t *testing.T, values admit.Document) error {
	text, err := yaml.Marshal(over(t, `{git: {url: "https://git.example.com/fleet.git"}, namespaces: [prod]}`, nil, values))
	check(t, err)
	helm := exec.CommandContext(t.Context(), need.Tool(t, "helm"), "template", root+"/charts/pgkeel", "--values=-")
	helm.Stdin = strings.NewReader(string(text))
	if out, err := helm.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// fault says why a document is neither valid nor part of something that is.
func fault(t *testing.T, doc admit.Document) error {
	var values admit.Document
	check(t, yaml.Unmarshal([]byte(read(t, root+"/charts/pgkeel/values.yaml")), &values))
	switch kind := (admit.Path{"kind"}).Text(doc); {
	case kind == api.KindCluster:
		return admitCluster(doc)
	case kind == api.KindOperation:
		return admitOperation(doc)
	case kind != "" && !strings.HasPrefix(admit.Path{"apiVersion"}.Text(doc), api.Group):
		return nil
	}
	var faults []error
	holds := func(as string, err error) bool {
		faults = append(faults, fmt.Errorf("as %s: %w", as, err))
		return err == nil
	}
	for _, at := range []admit.Path{nil, {"spec"}, {"spec", "postgres"}, {"spec", "storage"}, {"spec", "backup"}, {"spec", "pooler"}} {
		if holds("a cluster's ."+at.String(), admitCluster(over(t, cluster, at, doc))) ||
			len(at) < 2 && holds("an Operation's ."+at.String(), admitOperation(over(t, operation, at, doc))) {
			return nil
		}
	}
	if _, errs := pause.Parse(doc); errs == nil {
		return nil
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(doc)), func(key string) bool { return values[key] == nil }) && holds("values", installs(t, doc)) {
		return nil
	}
	return errors.Join(faults...)
}

// A block that is another program's configuration opens with "yaml other".
func TestTheManualsYAMLIsValid(t *testing.T) {
	checked := 0
	for _, page := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(read(t, page), -1) {
			if block[1] != "yaml" && block[1] != "yml" {
				continue
			}
			docs, err := source.Objects([]byte(block[2]))
			if len(docs) == 0 {
				err = errors.Join(err, errors.New("it holds no map"))
			}
			for _, doc := range docs {
				checked++
				err = errors.Join(err, fault(t, doc))
			}
			if err != nil {
				t.Errorf("%s:\n%s%v", page, block[2], err)
			}
		}
	}
	if checked == 0 || fault(t, admit.Document{"backup": admit.Document{"keep": "1y"}}) == nil {
		t.Error("nothing is being checked")
	}
}

// The tests of cmd/pgkeel run validate on their specs.
func TestTheExamplesValuesSuitTheChart(t *testing.T) {
	for _, file := range glob(t, "examples/*/.pgkeel/values.yaml") {
		var values admit.Document
		check(t, yaml.Unmarshal([]byte(read(t, file)), &values))
		if err := installs(t, values); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}
