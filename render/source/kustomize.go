package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// mount is where kustomize sees the repository. It appears in no message.
const mount = "/repository"

// Builder builds the kustomizations of one repository. It is a seam because no inspection can bound what
// kustomize does with a file: only a process of its own can.
type Builder interface {
	// Build fails only if it cannot try. A fault of the kustomization is part of the result.
	Build(kustomization string) (Built, error)
}

// Built is the result of a kustomization.
type Built struct {
	// Documents are those of pgkeel's kinds, as YAML.
	Documents []string
	// Inputs are the files that were read, in order, so patches come after what they patch.
	Inputs  []string
	Problem *Problem
}

// Kustomize is the Builder that runs in this process.
type Kustomize struct{ tree *tree }

// NewKustomize returns a Builder for the repository.
func NewKustomize(repository fs.FS) Kustomize { return Kustomize{newTree(repository)} }

// Build runs kustomize.
func (k Kustomize) Build(kustomization string) (Built, error) {
	fsys := &guardedFS{tree: k.tree, roles: map[string]role{}}
	documents, err := fsys.run(path.Dir(kustomization))
	built := Built{Documents: documents, Inputs: fsys.inputs}
	if err != nil {
		built.Problem = new(asProblem(kustomization, err))
	}
	return built, nil
}

func (g *guardedFS) run(dir string) (documents []string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize cannot build it: %v", cause)
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(g, path.Join(mount, dir))
	if g.refusal != nil {
		// kustomize buries the cause, or carries on without the file.
		return nil, g.refusal
	}
	if err != nil {
		return nil, errors.New(strings.NewReplacer(mount+"/", "", mount, ".").Replace(err.Error()))
	}
	for _, resource := range resources.Resources() {
		if isOurs(map[string]any{"apiVersion": resource.GetApiVersion(), "kind": resource.GetKind()}) {
			text, err := resource.RNode.String()
			if err != nil {
				return nil, err
			}
			documents = append(documents, text)
		}
	}
	return documents, nil
}

// guardedFS shows kustomize the repository, and hands it only files that have been inspected.
type guardedFS struct {
	// A build calls none of the other methods. One that did would panic, which fails the unit.
	filesys.FileSystem

	tree   *tree
	inputs []string
	// roles says what the kustomizations read so far use each file for.
	roles   map[string]role
	refusal error
}

func (g *guardedFS) relative(name string) string {
	if name = path.Clean(name); name == mount {
		return "."
	}
	return strings.TrimPrefix(name, mount+"/")
}

func (g *guardedFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean(name)
	switch isDir, err := g.tree.isDir(g.relative(name)); {
	case err != nil:
		return "", "", fmt.Errorf("%s %w", name, err)
	case isDir:
		return filesys.ConfirmedDir(name), "", nil
	}
	return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
}

func (g *guardedFS) ReadFile(name string) ([]byte, error) {
	name = g.relative(name)
	if isDir, err := g.tree.isDir(name); isDir || errors.Is(err, errMissing) {
		return nil, fmt.Errorf("%s is not a file", name) // how kustomize probes
	}
	if g.refusal != nil {
		return nil, g.refusal
	}
	g.inputs = append(g.inputs, name)
	data, err := g.tree.read(name)
	if err == nil {
		data, err = g.inspect(name, data)
	}
	if err != nil {
		g.refusal = asProblem(name, err)
	}
	return data, g.refusal
}
