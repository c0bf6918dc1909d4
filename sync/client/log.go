package client

import (
	"context"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/sync/checkout"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Entry is a line of the timeline.
type Entry struct {
	Time    time.Time `json:"time"`
	Commit  string    `json:"commit"`
	Subject string    `json:"subject"`
	Detail  string    `json:"detail,omitempty"`
	// Revision is the source commit that was current.
	Revision string `json:"revision,omitempty"`
}

// Reading selects part of the timeline.
type Reading struct {
	Clusters []string
	// Last keeps the newest so many entries, and Since those from that time on. Either may be zero.
	Last  int
	Since time.Time
	// Follow goes on with new entries until the context ends.
	Follow bool
}

// Log shows the timeline, oldest first.
func (f *Fleet) Log(ctx context.Context, r Reading, w Watch, show func(Entry) error) error {
	if err := f.connect(ctx); err != nil {
		return err
	}
	tip, err := f.repository.Fetch(ctx, f.status, checkout.WholeStory)
	if err != nil {
		return err
	} else if tip == "" {
		return f.noStatus()
	}
	span := checkout.Span{Last: r.Last, Since: r.Since}
	if span.Paths, err = f.filesOf(ctx, tip, r.Clusters); err != nil {
		return err
	}
	for {
		commits, err := f.repository.Log(ctx, tip, span)
		if err != nil {
			return err
		}
		for _, commit := range commits {
			if err := show(entryOf(commit)); err != nil {
				return err
			}
		}
		if !r.Follow {
			return nil
		}
		for span = (checkout.Span{After: tip, Paths: span.Paths}); tip == span.After; {
			if !w.rest(ctx) {
				return nil
			}
			if next, err := f.repository.Fetch(ctx, f.status, checkout.Connected); w.went(ctx, err) && next != "" {
				tip = next
			}
		}
	}
}

// filesOf are the files whose changes concern the named clusters.
func (f *Fleet) filesOf(ctx context.Context, tip string, clusters []string) ([]string, error) {
	if len(clusters) == 0 {
		return nil, nil
	}
	known, err := f.listed(ctx, tip)
	if err != nil {
		return nil, err
	}
	ids, err := pick(clusters, known)
	files := []string{pause.File(pause.Everything)}
	for _, id := range ids {
		files = append(files, status.File(id), pause.File(id))
	}
	return files, err
}

func entryOf(commit checkout.Commit) Entry {
	detail, revision, _ := strings.Cut("\n"+commit.Body, "\nSource-Revision: ")
	revision, _, _ = strings.Cut(revision, "\n")
	return Entry{commit.Time.UTC(), commit.Hash, commit.Subject, strings.TrimSpace(detail), revision}
}
