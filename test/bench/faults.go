package bench

import (
	"context"
	"time"

	"github.com/pgkeel/pgkeel/test/rig"
)

// Fault is one of the five faults that are timed, with pgkeel's targets for it.
type Fault struct {
	Name, Title string
	// Within is the most that the median gap should be, and Faster the least ratio of Patroni's to it.
	Within time.Duration
	Faster float64

	// Both get the pods as system.healthy lists them. A nil lift means that there is nothing to undo.
	inject, lift func(context.Context, *rig.Rig, system, []rig.Pod) error
}

// Faults are all the faults that are timed.
var Faults = []Fault{
	{
		Name: "kill", Title: "Postmaster killed", Within: 300 * time.Millisecond, Faster: 7,
		inject: func(ctx context.Context, r *rig.Rig, _ system, pods []rig.Pod) error {
			postmaster, err := r.Processes(ctx, pods[0], rig.Postmaster)
			if err != nil {
				return err
			}
			return postmaster[0].Kill()
		},
	},
	{
		Name: "switchover", Title: "Switchover", Within: 300 * time.Millisecond, Faster: 10,
		inject: func(ctx context.Context, _ *rig.Rig, s system, pods []rig.Pod) error {
			return s.switchOver(ctx, pods[0], pods[1])
		},
	},
	{
		Name: "delete", Title: "Primary's pod deleted", Within: 300 * time.Millisecond, Faster: 10,
		inject: func(ctx context.Context, r *rig.Rig, _ system, pods []rig.Pod) error { return r.Delete(ctx, pods[0]) },
	},
	{
		Name: "power", Title: "Node loses power", Within: 2 * time.Second, Faster: 12,
		inject: func(_ context.Context, r *rig.Rig, _ system, pods []rig.Pod) error {
			return r.Lab.Node(pods[0].Node).PowerOff()
		},
		lift: func(ctx context.Context, r *rig.Rig, _ system, pods []rig.Pod) error {
			return r.Lab.Node(pods[0].Node).Boot(ctx)
		},
	},
	{
		Name: "partition", Title: "Node partitioned", Within: 2 * time.Second, Faster: 12,
		inject: func(_ context.Context, r *rig.Rig, _ system, pods []rig.Pod) error {
			return r.Lab.Node(pods[0].Node).Isolate()
		},
		lift: func(_ context.Context, r *rig.Rig, _ system, _ []rig.Pod) error { return r.Lab.Mend() },
	},
}
