// Package convert owns the translation of CloudNativePG's manifests into PostgresClusters. It accounts for every field:
// what it does not carry over, it lists with the reason.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/source"
)

// File is one input.
type File struct {
	Name string
	Data []byte
}

// Options are what the manifests cannot tell.
type Options struct {
	// Namespace serves for the objects that name none.
	Namespace string
	// Variables are the values of ${NAME}.
	Variables map[string]string
	// PoolerImage serves for a Pooler that leaves its image to the operator.
	PoolerImage string
	// NewPasswords has pgkeel generate the passwords that CloudNativePG generated, in place of reading its Secrets.
	NewPasswords bool
	// ImportSuffix, unless empty, has each cluster follow the old one under its name with this suffix, and inherit
	// the names of its Services.
	ImportSuffix string
}

// Level says how much a Note matters.
type Level string

// The levels, the gravest first.
const (
	Lost    Level = "lost"    // the database would behave otherwise, so a person must decide
	Check   Level = "check"   // something was added or assumed
	Dropped Level = "dropped" // pgkeel has no need of it
)

// Levels lists them in that order.
var Levels = []Level{Lost, Check, Dropped}

// Note is a remark on an input. It quotes no value that could be secret.
type Note struct {
	Level  Level
	File   string
	Object string
	// Field is empty where the remark is on the whole object.
	Field  string
	Reason string
}

func (n Note) String() string {
	parts := []string{string(n.Level), n.File, n.Object, n.Field, n.Reason}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Result is the outcome of a conversion.
type Result struct {
	// YAML has a document for each cluster. Each that has a namespace is admitted.
	YAML  []byte
	Notes []Note
}

// Convert translates every Cluster in the files, together with the objects that belong to it.
func Convert(files []File, o Options) (Result, error) {
	objects, err := read(files, o)
	if err != nil {
		return Result{}, err
	}
	var result Result
	done := map[names.Cluster]bool{}
	for _, old := range objects {
		if old.kind != "Cluster" {
			continue
		}
		if done[old.id] {
			return Result{}, fmt.Errorf("%s: %s is declared twice; if one is a patch, convert the output of kubectl kustomize", old.file, old)
		}
		done[old.id] = true
		text, err := (&conversion{Options: o, objects: objects, old: old, spec: old.root().at("spec")}).run()
		if err != nil {
			return Result{}, fmt.Errorf("%s: %s: %w", old.file, old, err)
		}
		result.YAML = slices.Concat(result.YAML, []byte("---\n"), text)
	}
	if len(done) == 0 {
		return Result{}, errors.New("there is no Cluster of " + group + " in the input")
	}
	for _, object := range objects {
		result.Notes = append(result.Notes, object.account()...)
	}
	slices.SortStableFunc(result.Notes, func(a, b Note) int { return slices.Index(Levels, a.Level) - slices.Index(Levels, b.Level) })
	return result, nil
}

func read(files []File, o Options) ([]*object, error) {
	var objects []*object
	for _, file := range files {
		docs, err := source.Objects(file.Data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		for _, doc := range docs {
			objects = append(objects, newObject(file.Name, doc, o))
		}
	}
	return objects, nil
}

// conversion makes one cluster.
type conversion struct {
	Options
	draft
	objects []*object
	old     *object
	spec    field
}

func (c *conversion) run() ([]byte, error) {
	if name := unresolved(c.old.id.Name); name != "" {
		return nil, fmt.Errorf("metadata.name: %s", needsVariable(name))
	}
	c.doc = admit.Document{"apiVersion": api.GroupVersion, "kind": api.KindCluster}
	c.set(admit.Name, c.id().Name)
	c.metadata()
	c.instances()
	c.image()
	c.storage()
	c.postgres()
	c.pods()
	c.affinity()
	c.contents()
	c.backup()
	c.services()
	c.pooler()
	c.firstData()

	c.set(admit.Namespace, cmp.Or(c.old.id.Namespace, "any"))
	if err := c.mend(c.old.root()); err != nil {
		return nil, err
	}
	if c.old.id.Namespace == "" {
		c.remove(admit.Namespace)
		c.old.root().note(Check, "has no namespace; give --namespace, or set it in a kustomization")
	}
	return yaml.Marshal(c.doc)
}

// id is that of the new cluster.
func (c *conversion) id() names.Cluster {
	return names.Cluster{Namespace: c.old.id.Namespace, Name: c.old.id.Name + c.ImportSuffix}
}

// nearby are the objects of a kind that may be in the cluster's namespace.
func (c *conversion) nearby(kind string, wanted func(*object) bool) []*object {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o *object) bool {
		here, there := c.old.id.Namespace, o.id.Namespace
		return o.kind != kind || here != "" && there != "" && here != there || !wanted(o)
	})
}

// companions are the specs of a kind that name the cluster.
func (c *conversion) companions(kind string) []field {
	var specs []field
	for _, o := range c.nearby(kind, func(o *object) bool { return admit.Path{"spec", "cluster", "name"}.Text(o.doc) == c.old.id.Name }) {
		o.root().at("spec", "cluster").take()
		specs = append(specs, o.root().at("spec"))
	}
	return specs
}

// named finds the object of a kind that a field names.
func (c *conversion) named(kind string, name field) (*object, bool) {
	wanted := name.text()
	if found := c.nearby(kind, func(o *object) bool { return o.id.Name == wanted }); len(found) > 0 {
		return found[0], true
	}
	return nil, false
}
