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
	// Pending are those of Broken whose build is still going on. They are not among the Problems.
	Pending map[string]bool
	// Empty are the units that build, but yield nothing of pgkeel's.
	Empty map[string]bool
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
	// Cluster is nil if there are Problems. Later revisions may share it, so it must not be changed.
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
	cache   *Cache
	// reached are the files that a kustomization other than themselves has read.
	reached  map[string]bool
	reported map[Problem]bool
}

func newLoader(repository fs.FS) *loader {
	return &loader{
		tree: newTree(repository), reached: map[string]bool{}, reported: map[Problem]bool{},
		Contents: Contents{
			Clusters: map[names.Cluster]*Declared{}, Operations: map[names.Cluster][]api.Request{},
			Broken: map[string]Problem{}, Pending: map[string]bool{}, Empty: map[string]bool{},
		},
	}
}

// Load reads what lies under dir in a repository. It fails only if the repository itself cannot be read.
func Load(repository fs.FS, dir string, builder Builder) (*Contents, error) {
	return new(Cache).Load(repository, dir, builder)
}

// Load is the function Load, except that it parses and builds only what differs from the last repository.
func (c *Cache) Load(repository fs.FS, dir string, builder Builder) (*Contents, error) {
	l := newLoader(repository)
	l.builder, l.cache = builder, c
	dir = path.Clean(strings.Trim(dir, "/"))
	switch isDir, err := l.isDir(dir); {
	case errors.Is(err, errMissing), errors.Is(err, errNotRegular), err == nil && !isDir:
		l.Problems = []Problem{{dir, "is not a directory of the repository"}}
		return new(l.Contents), nil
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
	c.sweep()
	return new(l.Contents), nil // a copy, which does not keep the repository in memory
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
		if unitOf[file] == file {
			units = append(units, &unit{file: file})
		}
	}
	if err := l.build(units); err != nil {
		return err
	}
	for _, u := range units {
		for _, y := range u.yields {
			for _, input := range y.inputs {
				l.reached[input] = l.reached[input] || input != u.file
			}
		}
	}
	for _, u := range units {
		l.declareUnit(u)
	}
	for _, file := range files {
		unit := unitOf[file]
		// A file that nothing uses may hold anything, except a spec.
		if _, broken := l.Broken[unit]; unit != file && !l.reached[file] && !broken && len(l.plain(file).specs) > 0 {
			l.report(Problem{file, fmt.Sprintf("has no effect, because %s does not lead to it", unit)})
		}
	}
	return nil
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
