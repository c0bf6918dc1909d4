package bench

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/lab/image"
	"github.com/pgkeel/pgkeel/test/rig"
)

// Pooled counts the errors and times the longest wait of clients that go through the pooler, and then measures
// what the pooler costs. Its pods run on the node that has no instance, so that only the primary is struck.
func Pooled(ctx context.Context, r *rig.Rig, faults []Fault, runs int, out io.Writer) error {
	_, _ = fmt.Fprintln(out, "creating three instances and a pooler")
	if err := r.LoadImage(ctx, image.PgBouncer); err != nil {
		return err
	}
	shape := rig.Shape{Name: "pooled", Instances: 3, Major: Major}
	s := stage(ctx, r, shape)
	if s.Err != nil {
		return s.Err
	}
	spare := r.Elsewhere(s.Pods())
	s.Do(func() error {
		manifest := fmt.Appendf(shape.Manifest(), "  pooler: {image: %q, nodeSelector: {kubernetes.io/hostname: %s}}\n", image.PgBouncer, spare.Name)
		_, err := r.Git.Push(ctx, "Add a pooler", rig.Files{shape.File(): manifest})
		return err
	})
	for run := 1; run <= runs; run++ {
		for _, fault := range faults {
			strikePooled(s, fault, fmt.Sprintf("run %d", run), out)
		}
	}

	direct := loadOf(s, doorOf(s))
	s.Do(func() (err error) {
		pooled := &pgbench{program: direct.program, door: direct.door}
		if pooled.door.ip, err = r.ServiceIP(ctx, s.Cluster.Namespace, s.Cluster.Pooler()); err == nil {
			compare(s, 1, out, side{name: "pooled", load: pooled}, side{name: "direct", load: direct})
		}
		return errors.Join(err, s.Err)
	})
	s.Explain()
	return s.Err
}

// strikePooled fails if a planned change of primary gave any client an error, or if any row was lost.
func strikePooled(s *rig.Scene, fault Fault, title string, out io.Writer) {
	system := pgkeel{s.Rig, s.Cluster}
	s.AwaitPoolers(api.DefaultPoolers)
	s.Do(func() error { return errors.Join(s.Rig.AwaitControllers(s.Ctx), system.rest(s.Ctx)) })
	if s.Settle(); s.Err != nil {
		return
	}
	pods := s.Pods()
	seen, gap := s.Witness(s.Through(s.Cluster.Pooler(), s.Rig.Elsewhere(pods)), func() {
		if fault.lift != nil {
			s.OnLift(func() { s.Do(func() error { return fault.lift(s.Ctx, s.Rig, system, pods) }) })
		}
		s.Do(func() error { return fault.inject(s.Ctx, s.Rig, system, pods) })
		s.AwaitMove()
		s.Hold(aftermath)
	})
	s.Lift()
	s.Settle()
	s.Do(func() error {
		_, _ = fmt.Fprintf(out, "%s  %-11s through the pooler  %d errors  %6.3f s at most for any client\n", title, fault.Name, len(seen), gap.Seconds())
		if fault.Name == "switchover" || fault.Name == "delete" {
			return errors.Join(seen...)
		}
		return nil
	})
}
