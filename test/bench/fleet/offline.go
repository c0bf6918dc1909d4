//go:build linux

package fleet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/sync/gittest"
	"github.com/pgkeel/pgkeel/sync/remote"
)

// validating times pgkeel validate, and at a quarter of the size too, to show how it grows.
func (b *bench) validating(ctx context.Context) error {
	size := max(b.Large, medium)
	for _, layout := range []layout{oneRoot, oneEach} {
		quarter, _, err := b.validate(ctx, layout, size/4)
		if err != nil {
			return err
		}
		took, dir, err := b.validate(ctx, layout, size)
		if err != nil {
			return err
		}
		baseline, err := kustomize(ctx, dir, layout, size)
		if err != nil {
			return err
		}
		b.add(fmt.Sprintf("`pgkeel validate`, %d clusters, %s", size, layout),
			fmt.Sprintf("%s, %s as fast; %s for %d", seconds(took), ratio(baseline, took), seconds(quarter), size/4),
			"`kubectl kustomize`: "+seconds(baseline), "2x, and linear")
	}
	return nil
}

func (b *bench) validate(ctx context.Context, layout layout, size int) (took time.Duration, dir string, err error) {
	if dir, err = os.MkdirTemp(b.Dir, "files"); err != nil {
		return 0, "", err
	}
	files := manifests{"fleet", layout, make([]int, size)}.files()
	files[".git/HEAD"] = "" // which marks the root of a repository
	if err := writeFiles(dir, files); err != nil {
		return 0, "", err
	}
	dir = filepath.Join(dir, "clusters")
	took, err = timedCount(ctx, "fleet/db", size, b.Program, "validate", dir)
	return took, dir, err
}

// kustomize builds the fleet in one run, for which separate kustomizations need one that lists them.
func kustomize(ctx context.Context, dir string, layout layout, size int) (time.Duration, error) {
	if layout == oneEach {
		list := "resources:\n"
		for i := range size {
			list += "- " + clusterName(i) + "\n"
		}
		if err := writeFiles(dir, map[string]string{"kustomization.yaml": list}); err != nil {
			return 0, err
		}
	}
	return timedCount(ctx, "kind: PostgresCluster", size, "kubectl", "kustomize", dir)
}

// timedCount is the median time of a program that must print a text so many times.
func timedCount(ctx context.Context, text string, count int, program string, args ...string) (time.Duration, error) {
	times, err := sample(3, func() (time.Duration, error) {
		return timed(func() error {
			out, err := run(ctx, nil, program, args...)
			if got := strings.Count(out, text); err == nil && got != count {
				return fmt.Errorf("%s printed %q %d times, not %d", program, text, got, count)
			}
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return times.median(), nil
}

// pushing times a status commit on a long branch and on a short one, with the controller's own code.
func (b *bench) pushing(ctx context.Context) error {
	long, err := b.push(ctx, 100_000)
	if err != nil {
		return err
	}
	short, err := b.push(ctx, 10)
	if err != nil {
		return err
	}
	b.add("A status push after 100,000 commits", long.String()+", "+ratio(long.median(), short.median()), "after ten: "+short.String(), "1x")
	return nil
}

func (b *bench) push(ctx context.Context, history int) (samples, error) {
	r, err := b.newRepository(ctx, fmt.Sprint("history", history))
	if err != nil {
		return nil, err
	}
	if _, err := r.git(ctx, gittest.History("status", history, 10), "fast-import", "--quiet"); err != nil {
		return nil, err
	}
	server, err := remote.New(r.url, "")
	if err != nil {
		return nil, err
	}
	tip, err := server.Fetch(ctx, "status")
	if err != nil {
		return nil, err
	}
	return sample(3*runs, func() (time.Duration, error) {
		commit := remote.Commit{Message: "one more\n", Time: time.Now(), Files: map[string][]byte{"d1/f1": []byte(tip.Revision())}}
		return timed(func() (err error) {
			tip, err = server.Push(ctx, "status", tip, []remote.Commit{commit})
			return err
		})
	})
}
