package source

import (
	"errors"
	"fmt"
	"path"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// The limits of one kustomization with all its bases. Bases that each include the next twice grow exponentially.
const (
	maxReads     = 10_000
	maxReadBytes = 32 << 20
)

// mount is where kustomize sees the repository. It appears in no message.
const mount = "/repository"

func init() {
	// A JSON patch that copies a document into itself doubles it with each line.
	jsonpatch.AccumulatedCopySizeLimit = MaxFileSize
}

func kustomize(t *tree, file string) (u *unit, err error) {
	u = &unit{file: file}
	fsys := &guardedFS{tree: t, unit: u, roles: map[string]role{}}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize cannot build it: %v", cause)
		}
	}()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(fsys, path.Join(mount, path.Dir(file)))
	if fsys.refusal != nil {
		// kustomize buries the cause, or carries on without the file.
		return u, fsys.refusal
	}
	if err != nil {
		return u, errors.New(strings.NewReplacer(mount+"/", "", mount, ".").Replace(err.Error()))
	}
	for _, resource := range resources.Resources() {
		if !isOurs(map[string]any{"apiVersion": resource.GetApiVersion(), "kind": resource.GetKind()}) {
			continue
		}
		text, err := resource.RNode.String()
		if err != nil {
			return u, err
		}
		docs, err := parseYAML([]byte(text))
		if err != nil {
			return u, fmt.Errorf("what it builds %w", err)
		}
		u.docs = append(u.docs, objects(docs)...)
	}
	return u, nil
}

// guardedFS shows kustomize the repository, and hands it only files that have been inspected.
type guardedFS struct {
	// A build calls none of the other methods. One that did would panic, which fails the unit.
	filesys.FileSystem

	tree         *tree
	unit         *unit
	reads, bytes int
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
	g.unit.inputs = append(g.unit.inputs, name)
	data, err := g.tree.read(name)
	if err == nil {
		data, err = g.inspect(name, data)
	}
	g.reads++
	g.bytes += len(data)
	if err != nil {
		g.refusal = asProblem(name, err)
	} else if g.reads > maxReads || g.bytes > maxReadBytes {
		g.refusal = fmt.Errorf("%w: it reads more than %d files or %d MiB", errLimit, maxReads, maxReadBytes>>20)
	}
	return data, g.refusal
}
