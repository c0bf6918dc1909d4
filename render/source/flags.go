package source

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
)

// LoadFlags reads the pause flags at the root of a tree, as the status branch holds them.
func LoadFlags(branch fs.FS) (map[names.Cluster]pause.Flag, []Problem, error) {
	l := newLoader(branch)
	var files []string
	isDir, err := l.isDir(pause.Dir)
	if isDir {
		files, err = l.walk(pause.Dir)
	}
	if err != nil && !errors.Is(err, errMissing) && !errors.Is(err, errNotRegular) {
		return nil, nil, err
	}
	l.readFlags(pause.Dir, files)
	return l.Flags, l.Problems, nil
}

// isNote tells the files that explain a directory from those that were meant to do something in it.
func isNote(file string) bool { return strings.HasSuffix(strings.ToLower(file), ".md") }

func (l *loader) readFlags(dir string, files []string) {
	l.Flags = map[names.Cluster]pause.Flag{}
	for _, file := range slices.DeleteFunc(files, isNote) {
		target, ok := pause.Target(strings.TrimPrefix(file, dir+"/"))
		if !ok || !isYAML(file) {
			l.report(Problem{file, "pauses nothing; a flag is pause/all.yaml or pause/<namespace>/<name>.yaml"})
			continue
		}
		flag, err := l.readFlag(file)
		if err != nil {
			l.report(Problem{file, err.Error()})
		}
		// Of name.yaml and name.yml, the stricter counts.
		if twin, ok := l.Flags[target]; ok {
			flag.Pause = *pause.Strictest([]api.Pause{twin.Pause, flag.Pause}, time.Time{})
		}
		l.Flags[target] = flag
	}
}

func (l *loader) readFlag(file string) (pause.Flag, error) {
	docs, err := l.documents(file)
	if err != nil {
		return pause.Unreadable, err
	}
	var doc admit.Document
	if len(docs) > 0 {
		if doc, _ = docs[0].(admit.Document); doc == nil || len(docs) > 1 {
			return pause.Unreadable, errors.New("must be empty, or one map of reason, until and scope")
		}
	}
	flag, errs := pause.Parse(doc)
	if errs != nil {
		return flag, errors.New(errs.String())
	}
	return flag, nil
}

func (l *loader) readOperations(files []string) {
	for _, file := range slices.DeleteFunc(files, isNote) {
		if !isYAML(file) {
			l.report(Problem{file, "runs nothing; an Operation is a .yaml file"})
			continue
		}
		docs, err := l.documents(file)
		if err != nil {
			l.report(Problem{file, err.Error()})
		}
		for _, doc := range docs {
			object, _ := doc.(admit.Document)
			l.readOperation(file, object)
		}
	}
}

func (l *loader) readOperation(file string, doc admit.Document) {
	if kindPath.Text(doc) != api.KindOperation {
		l.report(Problem{file, "kind: must be " + api.KindOperation + " in this directory"})
		return
	}
	op, errs := admit.Operation(doc)
	for _, fault := range errs {
		l.report(Problem{file, fault.Error()})
	}
	if errs == nil {
		l.Operations[op.Cluster()] = append(l.Operations[op.Cluster()], op.Request())
	}
}
