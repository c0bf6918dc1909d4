//go:build linux

// Package fleet owns the benchmark of the Git side: from the webhook of a push to objects in Kubernetes, for
// hibernated clusters, beside kubectl and kustomize doing the same work. It needs no root and no lab.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/test/lab/tools"
)

// The defaults of Options.
const (
	DefaultProgram = "bin/pgkeel"
	DefaultLarge   = 1000
)

const (
	medium = 100
	// runs is how often each short measurement is made.
	runs = 5
)

// Options say what to measure. The zero value, with Progress set, is the whole benchmark.
type Options struct {
	Program string
	// Large is the size of the large fleet, which is left out unless it is more than 100.
	Large int
	// Dir, unless empty, is where logs and repositories are left.
	Dir      string
	Progress io.Writer
}

// Report is the results so far.
type Report struct{ rows []row }

type row struct{ work, result, baseline, target string }

// Markdown is the report as a table.
func (r Report) Markdown() string {
	text := "| Work | pgkeel | Baseline in the same run | Target |\n|---|---|---|---|\n"
	for _, row := range r.rows {
		text += fmt.Sprintf("| %s | %s | %s | %s |\n", row.work, row.result, row.baseline, row.target)
	}
	return text
}

type bench struct {
	Options
	Report
	// gitURL is where the repositories in Dir are served.
	gitURL string
}

// Run measures, from the root of the repository. After a failure the report holds what came before it.
func Run(ctx context.Context, o Options) (Report, error) {
	b := &bench{Options: o}
	b.Large = cmp.Or(b.Large, DefaultLarge)
	if err := tools.InstallConda(ctx, o.Progress); err != nil {
		return b.Report, err
	}
	if b.Dir == "" {
		dir, err := os.MkdirTemp("", "pgkeel-fleet")
		if err != nil {
			return b.Report, err
		}
		defer os.RemoveAll(dir)
		b.Dir = dir
	}
	// With a copy of its own, no other process shares the program's pages.
	program, err := os.ReadFile(cmp.Or(o.Program, DefaultProgram))
	b.Program = filepath.Join(b.Dir, "pgkeel")
	if err := errors.Join(err, os.WriteFile(b.Program, program, 0o755)); err != nil {
		return b.Report, err
	}
	git, _ := tools.Find("git")
	server := httptest.NewServer(gittest.Backend(git, b.Dir))
	defer server.Close()
	b.gitURL = server.URL
	for _, part := range []func(context.Context) error{b.syncing, b.validating, b.pushing} {
		if err := part(ctx); err != nil {
			return b.Report, err
		}
	}
	return b.Report, nil
}

func (b *bench) add(work, result, baseline, target string) {
	b.rows = append(b.rows, row{work, result, baseline, target})
	fmt.Fprintf(b.Progress, "%s: %s; %s\n", work, result, cmp.Or(baseline, "no baseline"))
}

func timed(do func() error) (time.Duration, error) {
	start := time.Now()
	err := do()
	return time.Since(start), err
}

// samples are the times of several runs, in order of length.
type samples []time.Duration

func sample(n int, measure func() (time.Duration, error)) (s samples, err error) {
	for range n {
		took, err := measure()
		if err != nil {
			return nil, err
		}
		s = append(s, took)
	}
	slices.Sort(s)
	return s, nil
}

func (s samples) median() time.Duration { return s[len(s)/2] }

func (s samples) String() string {
	return fmt.Sprintf("%s (%.3f to %.3f)", seconds(s.median()), s[0].Seconds(), s[len(s)-1].Seconds())
}

func seconds(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.3f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func ratio(a, b time.Duration) string { return fmt.Sprintf("%.1fx", a.Seconds()/b.Seconds()) }
