// Package importer owns the way in for a database that runs elsewhere: it fills a directory from that server, and
// leaves it as a cleanly stopped primary that pgkeel can run.
package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// Options say what to import, and where to.
type Options struct {
	// Cluster names the slot on the source.
	Cluster names.Cluster
	Source  origin.Import
	Keys    origin.Keys
	// Parameters are the spec's, of which the import uses those that load and configure libraries.
	Parameters map[string]string

	// Bin is the directory of PostgreSQL's programs. If it is empty, they are on PATH.
	Bin string
	// Data is the directory to fill, and WALDir where its pg_wal goes, if not inside it. What they hold is replaced,
	// unless it is an earlier run's work.
	Data, WALDir string
	// Temp is where sockets and the keys are kept meanwhile. The default is the system's directory.
	Temp string
	// Log gets the private server's log, if it is set.
	Log io.Writer

	// Cutover says whether a physical import is to stop following and take over.
	Cutover func() bool
	// Progress is told each change in what the import does or waits for.
	Progress func(sentence string)
}

// Result is the data that an import has left.
type Result struct {
	SystemID string      `json:"systemID,omitempty"`
	Timeline record.Term `json:"timeline,omitempty"`
	// Notes are sentences on what a person should know of it.
	Notes []string `json:"notes,omitempty"`
}

// stage is the last step that is durable.
type stage string

const (
	empty    stage = ""
	cloned   stage = "cloned"   // it can follow
	complete stage = "complete" // it has all of the source's WAL
	stopped  stage = "stopped"  // it needs no WAL
	filled   stage = "filled"   // it is a primary with segments of pgkeel's size
	done     stage = "done"
)

const stateFormat = 1

// state is how far an import has come.
type state struct {
	Format int   `json:"format"`
	Stage  stage `json:"stage"`
	// Address is where a clone was last known to have its source.
	Address string `json:"address,omitempty"`
	// Superuser and Database are a way into the data, which need not have either called postgres.
	Superuser string `json:"superuser,omitempty"`
	Database  string `json:"database,omitempty"`
	Result
}

// StateFile is where an import into that directory keeps its place. It is the caller's to remove, once it has
// taken the data or given it up.
func StateFile(data string) string {
	return filepath.Join(filepath.Dir(data), "."+filepath.Base(data)+".import")
}

// job is one run of an import.
type job struct {
	Options
	state  state
	source source
	said   string
}

// Run imports. It may be killed and run again at any time, and then carries on where that is possible.
// Its errors are sentences for a person, and hold no secret.
func Run(ctx context.Context, o Options) (Result, error) {
	j := &job{Options: o}
	if err := j.load(); err != nil {
		return Result{}, err
	}
	keys, err := os.MkdirTemp(o.Temp, "import")
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = os.RemoveAll(keys) }() // only this user can read what would be left
	if j.source, err = newSource(o, keys); err != nil {
		return Result{}, err
	}
	for j.state.Stage != done {
		next, err := j.step(ctx)
		if err != nil {
			return Result{}, err
		}
		if err := j.store(next); err != nil {
			return Result{}, err
		}
	}
	return j.state.Result, nil
}

// step does what follows the present stage, and gives the one that it has reached.
func (j *job) step(ctx context.Context) (stage, error) {
	logical := j.Source.Method == origin.Logical
	switch at := j.state.Stage; {
	case at == empty && logical:
		return filled, j.copy(ctx)
	case at == empty:
		return cloned, j.clone(ctx)
	case at == cloned && logical:
		return empty, nil
	case at == cloned:
		return j.follow(ctx)
	case at == complete:
		return stopped, j.promote(ctx)
	case at == stopped:
		return filled, j.resize(ctx)
	}
	return done, j.adopt(ctx)
}

func (j *job) load() error {
	stored, err := os.ReadFile(StateFile(j.Data))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if json.Unmarshal(stored, &j.state) != nil || j.state.Format > stateFormat {
		return fmt.Errorf("%s is unreadable, or of a later format", StateFile(j.Data))
	}
	// The WAL may be on another volume, and either may have been lost.
	if _, err = os.Stat(j.walDir()); errors.Is(err, fs.ErrNotExist) {
		return j.store(empty)
	}
	return err
}

// store makes the data durable, and then the word that it has reached that stage.
func (j *job) store(reached stage) error {
	if reached == empty {
		j.state = state{}
	} else if err := errors.Join(volume.Sync(j.Data), volume.Sync(j.walDir())); err != nil {
		return err
	}
	j.state.Format, j.state.Stage = stateFormat, reached
	content, err := json.Marshal(j.state)
	if err != nil {
		return err
	}
	file := StateFile(j.Data)
	if err := os.WriteFile(file+".new", content, 0o600); err != nil {
		return err
	}
	if err := volume.Sync(filepath.Dir(file)); err != nil {
		return err
	}
	if err := os.Rename(file+".new", file); err != nil {
		return err
	}
	return volume.Sync(filepath.Dir(file))
}

func (j *job) walDir() string { return filepath.Join(j.Data, "pg_wal") }

func (j *job) say(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...); sentence != j.said && j.Progress != nil {
		j.said = sentence
		j.Progress(sentence)
	}
}

func (j *job) note(format string, args ...any) {
	j.state.Notes = append(j.state.Notes, fmt.Sprintf(format, args...))
}
