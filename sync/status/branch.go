package status

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/source"
)

// Branch is one commit of the status branch, parsed. It never changes.
type Branch struct {
	Reports map[names.Cluster]Report
	// Unreadable are the clusters whose file is there but cannot be understood.
	Unreadable map[names.Cluster]bool
	// Flags are those that people committed, by target. The mirrors that pgkeel writes are not among them.
	Flags map[names.Cluster]pause.Flag
	// Problems are the faults of those flags.
	Problems []source.Problem
	// Reported are the problems of the fleet that have been committed.
	Reported []string

	// files are the reports and pgkeel's flags as they are stored.
	files map[string][]byte
	// flagged are the targets that have a flag file, and lifted those whose file was seen being deleted.
	flagged, lifted map[names.Cluster]bool
}

// problemList is the content of problemsFile.
type problemList struct {
	Format   int      `json:"format"`
	Problems []string `json:"problems"`
}

// Read parses a commit of the branch. Previous, which may be nil, is the commit read before, and follows says
// that this one was made on top of it.
func Read(commit fs.FS, previous *Branch, follows bool) (*Branch, error) {
	if previous == nil {
		previous = &Branch{}
	}
	b := &Branch{Reports: map[names.Cluster]Report{}, Unreadable: map[names.Cluster]bool{}, files: map[string][]byte{}}
	if err := b.readReports(commit, previous); err != nil {
		return nil, err
	}
	if readme, err := fs.ReadFile(commit, readmeFile); err == nil && len(b.Reports) == 0 && !bytes.HasPrefix(readme, []byte(heading)) {
		return nil, errors.New("the status branch holds a README.md that pgkeel did not write; choose a branch that does not exist yet")
	}
	if data, err := fs.ReadFile(commit, problemsFile); err == nil {
		var list problemList
		if yaml.Unmarshal(data, &list) == nil {
			b.Reported = list.Problems
		}
	}
	return b, b.readFlags(commit, previous, follows)
}

func (b *Branch) readReports(commit fs.FS, previous *Branch) error {
	namespaces, err := fs.ReadDir(commit, clustersDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, namespace := range namespaces {
		entries, err := fs.ReadDir(commit, path.Join(clustersDir, namespace.Name()))
		if err != nil && namespace.IsDir() {
			return err
		}
		for _, entry := range entries {
			name, ok := strings.CutSuffix(entry.Name(), ".yaml")
			if !ok || !entry.Type().IsRegular() {
				continue
			}
			if err := b.readReport(commit, previous, names.Cluster{Namespace: namespace.Name(), Name: name}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Branch) readReport(commit fs.FS, previous *Branch, id names.Cluster) error {
	data, err := fs.ReadFile(commit, File(id))
	if err != nil {
		return fmt.Errorf("%s: %w", File(id), err)
	}
	b.files[File(id)] = data
	report, known := previous.Reports[id]
	if !known || !bytes.Equal(data, previous.files[File(id)]) {
		report = Report{}
		if len(data) > source.MaxFileSize || yaml.Unmarshal(data, &report) != nil || report.Format != Format {
			b.Unreadable[id] = true
			return nil
		}
	}
	b.Reports[id] = report
	return nil
}

func (b *Branch) readFlags(commit fs.FS, previous *Branch, follows bool) (err error) {
	if b.Flags, b.Problems, err = source.LoadFlags(commit); err != nil {
		return err
	}
	b.flagged, b.lifted = map[names.Cluster]bool{}, map[names.Cluster]bool{}
	maps.Copy(b.lifted, previous.lifted)
	if follows {
		maps.Copy(b.lifted, previous.flagged)
	}
	for target := range b.Flags {
		b.flagged[target] = true
		delete(b.lifted, target)
		if flag, ok := b.Reports[target].mirrored(); ok {
			// A mirror that someone has edited is theirs.
			if data, err := fs.ReadFile(commit, pause.File(target)); err == nil && bytes.Equal(data, flag.file()) {
				b.files[pause.File(target)] = data
				delete(b.Flags, target)
			}
		}
	}
	return nil
}

// Flagged says whether the target has a flag file, whoever wrote it.
func (b *Branch) Flagged(target names.Cluster) bool { return b.flagged[target] }

// Resumed says whether someone deleted the flag's file. A missing file alone does not show that: the branch may
// have been rewound or lost. But the cluster's report lists a flag only from a commit on that has its file.
func (b *Branch) Resumed(id names.Cluster, flag Flag) bool {
	target := flag.Target(id)
	return !b.flagged[target] && (b.Reports[id].lists(flag) || flag.Place == StatusBranch && b.lifted[target])
}
