package client

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/pgkeel/pgkeel/render/plan"
)

// Plan compares two revisions. An empty head is the work tree. An empty base is where the head left the source
// branch, as in a pull request.
func (f *Fleet) Plan(ctx context.Context, base, head string) (plan.Plan, error) {
	if f.repository == nil {
		return plan.Plan{}, errNoClone
	}
	from, to, err := f.ends(ctx, base, head)
	if err != nil {
		return plan.Plan{}, err
	}
	before, err := f.contents(ctx, from)
	if err != nil {
		return plan.Plan{}, err
	}
	after := before
	if head == "" {
		to = ""
		after, err = f.sandbox.Load(ctx, os.DirFS(f.repository.Root), f.path)
	} else if to != from {
		after, err = f.contents(ctx, to)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Compare(before, after, f.values.Bounds(), time.Now())
	p.From, p.To = from, to
	return p, nil
}

func (f *Fleet) ends(ctx context.Context, base, head string) (from, to string, err error) {
	if to, err = f.repository.Resolve(ctx, cmp.Or(head, "HEAD")); err != nil {
		return "", "", err
	}
	if from, err = f.repository.Resolve(ctx, cmp.Or(base, f.repository.LastSeen(ctx, f.source), f.source.Name)); err == nil && base == "" {
		from, err = f.repository.MergeBase(ctx, from, to)
	}
	return from, to, err
}
