package checkout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Branch is a branch on a server.
type Branch struct {
	// Remote is the name of one of the clone's remotes, or a URL.
	Remote string
	Name   string
}

func (b Branch) ref() string { return "refs/heads/" + b.Name }

// copy is where the clone keeps the branch between runs, so that a fetch brings only what is new.
func (b Branch) copy() string {
	return fmt.Sprintf("refs/pgkeel/%.6x", sha256.Sum256([]byte(b.Remote+" "+b.Name)))
}

// Depth says how much of a branch's past a fetch must bring.
type Depth int

// The depths. They matter only in a shallow clone: a full one is never made shallow.
const (
	TipOnly    Depth = 1
	Connected  Depth = 0 // back to what the clone has
	WholeStory Depth = math.MaxInt32
)

// Fetch returns the commit at a branch's tip, or "" if there is no such branch. It costs one listing unless the
// branch has moved.
func (r *Repository) Fetch(ctx context.Context, b Branch, depth Depth) (string, error) {
	listing, err := r.git(ctx, "ls-remote", "--heads", "--", b.Remote, b.ref())
	if err != nil {
		return "", err
	}
	var tip string
	for line := range strings.Lines(listing) {
		if hash, ref, _ := strings.Cut(strings.TrimSpace(line), "\t"); ref == b.ref() {
			tip = hash
		}
	}
	if known, _ := r.Resolve(ctx, b.copy()); tip == "" || tip == known && depth != WholeStory {
		return tip, nil
	}
	args := []string{"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"}
	if shallow, _ := r.git(ctx, "rev-parse", "--is-shallow-repository"); depth != Connected && (r.scratch || shallow == "true") {
		args = append(args, fmt.Sprint("--depth=", depth))
	}
	if _, err := r.git(ctx, append(args, "--", b.Remote, "+"+b.ref()+":"+b.copy())...); err != nil {
		return "", err
	}
	return r.Resolve(ctx, b.copy())
}

// LastSeen is the branch's tip as the clone last heard of it, or "". It asks no server.
func (r *Repository) LastSeen(ctx context.Context, b Branch) string {
	tracked, _ := r.Resolve(ctx, "refs/remotes/"+b.Remote+"/"+b.Name)
	copied, _ := r.Resolve(ctx, b.copy())
	return cmp.Or(tracked, copied)
}

// Commit is an entry of a log.
type Commit struct {
	Hash          string
	Time          time.Time
	Subject, Body string
}

// Span selects part of a log. Its zero fields select everything.
type Span struct {
	// After is a commit that has been seen, with all before it.
	After string
	Since time.Time
	// Last keeps the newest so many.
	Last int
	// Prefixes keeps the commits whose message has a line that starts with one of them.
	Prefixes []string
}

// Log lists the commits that lead to a tip, oldest first.
func (r *Repository) Log(ctx context.Context, tip string, span Span) ([]Commit, error) {
	args := []string{"rev-list", "--reverse", "--no-commit-header", "--encoding=UTF-8", "--format=%H%x00%aI%x00%s%x00%b%x00", tip}
	if span.After != "" {
		args = append(args, "^"+span.After)
	}
	if !span.Since.IsZero() {
		args = append(args, fmt.Sprint("--max-age=", span.Since.Unix()))
	}
	if span.Last > 0 {
		args = append(args, fmt.Sprint("--max-count=", span.Last))
	}
	for _, prefix := range span.Prefixes {
		args = append(args, "--grep=^"+regexp.QuoteMeta(prefix))
	}
	out, err := r.git(ctx, append(args, "--extended-regexp", "--")...)
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for fields := strings.Split(out, "\x00"); len(fields) >= 4; fields = fields[4:] {
		when, _ := time.Parse(time.RFC3339, fields[1]) // a commit with a broken date is still worth showing
		commits = append(commits, Commit{strings.TrimSpace(fields[0]), when, fields[2], strings.TrimSpace(fields[3])})
	}
	return commits, nil
}
