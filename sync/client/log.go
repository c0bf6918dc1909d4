package client

import (
	"context"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/sync/checkout"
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
	if span.Prefixes, err = f.subjectsOf(ctx, tip, r.Clusters); err != nil {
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
		for span = (checkout.Span{After: tip, Prefixes: span.Prefixes}); tip == span.After; {
			if !w.rest(ctx) {
				return nil
			}
			if next, err := f.repository.Fetch(ctx, f.status, checkout.Connected); w.went(ctx, err) && next != "" {
				tip = next
			}
		}
	}
}

// subjectsOf is how the commits about the named clusters begin. Files are no guide: of several commits that tell
// of one state, only the first changes any.
func (f *Fleet) subjectsOf(ctx context.Context, tip string, words []string) ([]string, error) {
	if len(words) == 0 {
		return nil, nil
	}
	known, err := f.listed(ctx, tip)
	if err != nil {
		return nil, err
	}
	var prefixes []string
	for _, word := range words {
		switch ids, err := pick([]string{word}, known); {
		case err == nil && strings.HasSuffix(word, "/"):
			prefixes = append(prefixes, word)
		case err == nil:
			prefixes = append(prefixes, ids[0].String()+": ")
		default:
			// A cluster that was withdrawn has a past, but no file.
			if past, _ := f.repository.Log(ctx, tip, checkout.Span{Last: 1, Prefixes: []string{word + ": "}}); len(past) == 0 {
				return nil, err
			}
			prefixes = append(prefixes, word+": ")
		}
	}
	return prefixes, nil
}

func entryOf(commit checkout.Commit) Entry {
	detail, revision, _ := strings.Cut("\n"+commit.Body, "\nSource-Revision: ")
	revision, _, _ = strings.Cut(revision, "\n")
	return Entry{commit.Time.UTC(), commit.Hash, commit.Subject, strings.TrimSpace(detail), revision}
}
