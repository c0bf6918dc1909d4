// Package archive owns everything between a data directory and a bucket: shipping WAL, base backups, retention and
// restores. docs/archive.md describes the layout. The agent reaches it through package archiver.
package archive

import (
	"context"
	"errors"
	"time"

	"github.com/pgkeel/pgkeel/heal/archive/store"
	"github.com/pgkeel/pgkeel/heal/archiver"
)

// Archive is the folder of one cluster's name in a bucket.
type Archive struct {
	store  *store.Store
	client archiver.Client
	// width is how many objects are in transit at once. Each takes its 4 MB, and its packed size again.
	width int
	pace  pace
}

// pace holds the intervals, which tests shorten.
type pace struct {
	// call is the store's patience.
	call time.Duration
	// heartbeat is how often an idle primary moves the window's end, and poll how often one who waits looks at it.
	heartbeat, poll time.Duration
	// outage is how long a backup or a restore that is under way outlasts a failing store.
	outage time.Duration
	// lag is how long WAL may take to reach the archive while a primary ships it.
	lag time.Duration
}

var usual = pace{call: store.DefaultPatience, heartbeat: 30 * time.Second, poll: time.Second, outage: 3 * time.Minute, lag: 3 * time.Minute}

// Open prepares to use the archive that the client names. It sends no request.
func Open(ctx context.Context, client archiver.Client) (*Archive, error) {
	return open(ctx, client, usual)
}

func open(ctx context.Context, client archiver.Client, p pace) (*Archive, error) {
	if client.Cluster.Namespace == "" || client.Cluster.Name == "" {
		return nil, errors.New("the cluster's namespace and name are needed")
	}
	folder, err := store.Open(ctx, store.Access{Store: client.Store, Keys: client.Keys, Patience: p.call}, client.Cluster.String())
	if err != nil {
		return nil, err
	}
	a := &Archive{store: folder, client: client, width: 6, pace: p}
	if client.Memory > 0 {
		a.width = int(min(max(client.Memory/(128<<20), 3), 16))
	}
	return a, nil
}

// Close frees what the archive holds.
func (a *Archive) Close() error { return a.store.Close() }

// pause waits, unless the context ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// await waits before another look at something that was first looked at then: briefly at first, when it is most
// likely to come.
func (a *Archive) await(ctx context.Context, since time.Time) error {
	return pause(ctx, min(5*time.Millisecond+time.Since(since)/10, a.pace.poll))
}

// meter passes on each new percentage of a phase.
type meter struct {
	report func(archiver.Progress)
	last   archiver.Progress
}

func (m *meter) show(phase archiver.Phase, done, total int64) {
	if now := (archiver.Progress{Phase: phase, Percent: int(min(max(done*100/max(total, 1), 0), 100))}); now != m.last {
		m.last = now
		m.report(now)
	}
}
