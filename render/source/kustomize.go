package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// mount is where kustomize sees the repository. It appears in no message.
const mount = "/repository"

// Builder builds the kustomizations of one repository. It is a seam because no inspection can bound what
// kustomize does with a file: only a process of its own can.
type Builder interface {
	// Build returns a result for each job. It fails only if it cannot try: a fault of a kustomization is a result.
	Build(jobs []Job) ([]Built, error)
}

// Job is one run of kustomize.
type Job struct {
	Kustomization string
	// Part, unless empty, stands in for the text of that file, and lists only some of its resources.
	Part string
}

// Built is the result of a Job.
type Built struct {
	// Documents are those of pgkeel's kinds, as YAML.
	Documents []string
	// Inputs are the files that were read, in order, so patches come after what they patch.
	Inputs []string
	// Looked are all the names that the result depends on, whether they exist or not.
	Looked  []string
	Problem *Problem
	// Pending says that there is no result yet.
	Pending bool

	// Separable says of a part that its resources can neither affect those of other parts nor be affected by
	// them, provided that all parts have the same Configurations.
	Separable      bool
	Configurations []string
}

// Kustomize is the Builder that runs in this process.
type Kustomize struct{ tree *tree }

// NewKustomize returns a Builder for the repository.
func NewKustomize(repository fs.FS) Kustomize { return Kustomize{newTree(repository)} }

// Build runs the jobs in turn.
func (k Kustomize) Build(jobs []Job) ([]Built, error) {
	results := make([]Built, len(jobs))
	for i, job := range jobs {
		results[i] = k.Run(job)
	}
	return results, nil
}

// Run runs kustomize once.
func (k Kustomize) Run(job Job) Built {
	k.tree.looked = map[string]bool{}
	g := &guardedFS{
		tree: k.tree, job: job, roles: map[string]role{}, parsed: map[string][]any{}, kustomizations: map[string]types.Kustomization{},
	}
	documents, err := g.run(path.Dir(job.Kustomization))
	built := Built{Documents: documents, Inputs: g.inputs}
	if err != nil {
		built.Problem = new(asProblem(job.Kustomization, err))
	}
	if job.Part != "" {
		delete(k.tree.looked, job.Kustomization)
		if err == nil {
			built.Separable, built.Configurations = g.separable()
		}
	}
	built.Looked = slices.Sorted(maps.Keys(k.tree.looked))
	return built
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
	job    Job
	inputs []string
	// parsed are the documents of the inputs that are YAML, and kustomizations those among them by directory.
	parsed         map[string][]any
	kustomizations map[string]types.Kustomization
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
	data, err := []byte(g.job.Part), error(nil)
	if name != g.job.Kustomization || g.job.Part == "" {
		data, err = g.tree.read(name)
	}
	if err == nil {
		data, err = g.inspect(name, data)
	}
	if err != nil {
		g.refusal = asProblem(name, err)
	}
	return data, g.refusal
}
