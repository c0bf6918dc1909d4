// Package wal owns the pg_wal directory: where its last valid record ends, and its timeline history files.
// It reads the files themselves, because PostgreSQL's own answers can fall short of what it has acknowledged.
package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgkeel/pgkeel/heal/record"
)

// Dir is the path of a pg_wal directory.
type Dir string

// placeholder is the whole of a history file that only keeps a number from being used. PostgreSQL finds the newest
// timeline by counting up until a file is missing, and a promotion takes that number.
const placeholder = "# not a timeline of this server\n"

func (d Dir) historyPath(timeline record.Term) string {
	return filepath.Join(string(d), fmt.Sprintf(historyName, timeline))
}

// History reads a timeline's ancestry. That of the first timeline, and of a placeholder, has no forks.
func (d Dir) History(timeline record.Term) (record.History, error) {
	history := record.History{Timeline: timeline}
	if timeline == 1 {
		return history, nil
	}
	content, err := os.ReadFile(d.historyPath(timeline))
	if err != nil {
		return history, err
	}
	for line := range strings.Lines(string(content)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		parent, err1 := strconv.ParseUint(fields[0], 10, 32)
		at, err2 := record.ParseLSN(fields[1])
		if err := errors.Join(err1, err2); err != nil {
			return history, fmt.Errorf("%s: %w", d.historyPath(timeline), err)
		}
		history.Forks = append(history.Forks, record.Position{Timeline: record.Term(parent), LSN: at})
	}
	return history, nil
}

// Aim leaves history files that lead recovery to that timeline and no other: real ones for it and its ancestors,
// placeholders between them, and none beyond. It says whether it dropped a real one, which a running server may
// have made its target, and forgets only by a restart.
func (d Dir) Aim(target record.History) (dropped bool, err error) {
	present, err := d.list()
	if err != nil {
		return false, err
	}
	for timeline := max(target.Timeline, present.lastHistory()); timeline > 1; timeline-- {
		ancestry, wanted := ancestor(target, timeline)
		genuine := present.genuine[timeline]
		dropped = dropped || genuine && !wanted
		switch {
		case timeline > target.Timeline:
			err = os.RemoveAll(d.historyPath(timeline))
		case wanted && !genuine:
			err = d.write(ancestry)
		case !wanted && (genuine || !slices.Contains(present.histories, timeline)):
			err = d.reserve(timeline)
		}
		if err != nil {
			return false, err
		}
	}
	return dropped, nil
}

// Skip takes the numbers between two timelines, so that a promotion from the one lands on the other.
// A server must not start with them in place: it would try to recover to the last.
func (d Dir) Skip(from, to record.Term) error {
	for timeline := from + 1; timeline < to; timeline++ {
		if err := d.reserve(timeline); err != nil {
			return err
		}
	}
	return nil
}

// ancestor is the history of that timeline, if the given history leads through it.
func ancestor(h record.History, timeline record.Term) (record.History, bool) {
	i := slices.IndexFunc(h.Forks, func(fork record.Position) bool { return fork.Timeline == timeline })
	if i < 0 {
		return h, timeline == h.Timeline
	}
	return record.History{Timeline: timeline, Forks: h.Forks[:i]}, true
}

func (d Dir) reserve(timeline record.Term) error {
	return os.WriteFile(d.historyPath(timeline), []byte(placeholder), 0o600)
}

// write is durable, because records on a timeline count only where its history file is.
func (d Dir) write(h record.History) error {
	_, content := HistoryFile(h)
	temporary := filepath.Join(string(d), "history.tmp")
	if err := os.WriteFile(temporary, content, 0o600); err != nil {
		return err
	}
	if err := flush(temporary); err != nil {
		return err
	}
	if err := os.Rename(temporary, d.historyPath(h.Timeline)); err != nil {
		return err
	}
	return flush(string(d))
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
