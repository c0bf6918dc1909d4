// Package source owns the reading of a repository: it finds the units under a path, builds them with kustomize,
// and admits the specs, pause flags and Operations that they hold. A fault stays within its unit.
package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
)

// operationsDir holds the Operations, under the source path.
const operationsDir = "operations"

// Contents is what one revision of a repository declares.
type Contents struct {
	Clusters map[names.Cluster]*Declared
	// Broken are the units that could not be built. Nothing is known of the clusters that they held.
	Broken map[string]Problem
	// Flags are by target. The map is nil if the path does not exist.
	Flags      map[names.Cluster]pause.Flag
	Operations map[names.Cluster][]api.Request
	// Problems are the faults that belong to no cluster in Clusters, those of Broken included.
	Problems []Problem
}

// Declared is a cluster's spec, or the reasons why it is refused.
type Declared struct {
	// Unit is the kustomization or the plain file that yields the spec.
	Unit string
	// Cluster is nil if there are Problems.
	Cluster  *api.PostgresCluster
	Problems []Problem
}

// Problem is a fault of a file.
type Problem struct {
	// File is relative to the repository's root.
	File    string
	Message string
}

func (p Problem) Error() string { return p.File + ": " + p.Message }

// asProblem blames the file for an error, unless the error already names one.
func asProblem(file string, err error) Problem {
	if problem, ok := errors.AsType[Problem](err); ok {
		return problem
	}
	return Problem{file, err.Error()}
}

// loader gathers Contents.
type loader struct {
	*tree
	Contents
	builder Builder
	// reached are the files that a kustomization other than themselves has read.
	reached  map[string]bool
	reported map[Problem]bool
}

func newLoader(repository fs.FS, builder Builder) *loader {
	return &loader{
		tree: newTree(repository), builder: builder, reached: map[string]bool{}, reported: map[Problem]bool{},
		Contents: Contents{
			Clusters: map[names.Cluster]*Declared{}, Broken: map[string]Problem{}, Operations: map[names.Cluster][]api.Request{},
		},
	}
}

// Load reads what lies under dir in a repository. It fails only if the repository itself cannot be read.
func Load(repository fs.FS, dir string, builder Builder) (*Contents, error) {
	l := newLoader(repository, builder)
	dir = path.Clean(strings.Trim(dir, "/"))
	switch isDir, err := l.isDir(dir); {
	case errors.Is(err, errMissing), errors.Is(err, errNotRegular), err == nil && !isDir:
		l.Problems = []Problem{{dir, "is not a directory of the repository"}}
		return &l.Contents, nil
	case err != nil:
		return nil, err
	}
	files, err := l.walk(dir)
	if err != nil {
		return nil, err
	}
	flags, files := partition(files, path.Join(dir, pause.Dir))
	operations, files := partition(files, path.Join(dir, operationsDir))
	if err := l.readUnits(files); err != nil {
		return nil, err
	}
	l.readFlags(path.Join(dir, pause.Dir), flags)
	l.readOperations(operations)
	return &l.Contents, nil
}

// partition splits off the files below dir.
func partition(files []string, dir string) (inside, outside []string) {
	for _, file := range files {
		if strings.HasPrefix(file, dir+"/") {
			inside = append(inside, file)
		} else {
			outside = append(outside, file)
		}
	}
	return inside, outside
}

func isKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

// unitsOf maps each file to its unit: the first kustomization on the way down to it, or else itself.
func unitsOf(files []string) map[string]string {
	kustomizations := map[string]string{}
	for _, file := range files {
		if isKustomization(file) {
			kustomizations[path.Dir(file)] = file
		}
	}
	units := map[string]string{}
	for _, file := range files {
		units[file] = file
		for dir := file; dir != "."; {
			dir = path.Dir(dir)
			if kustomization, ok := kustomizations[dir]; ok {
				units[file] = kustomization
			}
		}
	}
	return units
}

func (l *loader) readUnits(files []string) error {
	files = slices.DeleteFunc(files, func(file string) bool { return !isYAML(file) && !isKustomization(file) })
	unitOf := unitsOf(files)
	var units []*unit
	for _, file := range files {
		if unitOf[file] != file {
			continue
		}
		u, err := l.build(file)
		if err != nil {
			return err
		}
		for _, input := range u.inputs {
			l.reached[input] = l.reached[input] || input != file
		}
		if u.problem != nil {
			l.Broken[file] = *u.problem
			l.report(*u.problem)
			continue
		}
		units = append(units, u)
	}
	for _, u := range units {
		for _, doc := range u.docs {
			l.declare(u, doc)
		}
	}
	for _, file := range files {
		if _, broken := l.Broken[unitOf[file]]; unitOf[file] != file && !l.reached[file] && !broken {
			l.checkUnreached(file, unitOf[file])
		}
	}
	return nil
}

func (l *loader) checkUnreached(file, unit string) {
	docs, _ := l.documents(file) // a file that nothing uses may hold anything
	if len(ours(docs)) > 0 {
		l.report(Problem{file, fmt.Sprintf("has no effect, because %s does not lead to it", unit)})
	}
}

// report notes a problem once, however many units share the file at fault.
func (l *loader) report(problems ...Problem) {
	for _, problem := range problems {
		if !l.reported[problem] {
			l.reported[problem] = true
			l.Problems = append(l.Problems, problem)
		}
	}
}
