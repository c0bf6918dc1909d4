// Package bench measures pgkeel: time without commits beside Patroni, calm under load, and what it costs.
package bench

import (
	"context"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/test/ledger"
	"github.com/pgkeel/pgkeel/test/rig"
)

// The names of the systems.
const (
	Pgkeel  = "pgkeel"
	Patroni = "patroni"
)

// Major is the version of PostgreSQL that pgkeel runs here.
const Major = 18

// system is three instances of PostgreSQL and whatever fails them over.
type system interface {
	// healthy fails unless the system is ready for a fault. It lists the primary first, then a standby fit to follow it.
	healthy(context.Context) ([]rig.Pod, error)
	// door is how clients get in.
	door(context.Context) (door, error)
	// switchOver asks for a planned change of primary.
	switchOver(ctx context.Context, from, to rig.Pod) error
	// rest waits until a failover would not be held back by earlier ones.
	rest(context.Context) error
	// steps is the system's own account of its first failover since then, if it gives one.
	steps(ctx context.Context, since time.Time) (string, error)
}

// door is a read-write Service and a login for it.
type door struct {
	ledger.Login
	namespace, service, ip string
}

type pgkeel struct {
	rig     *rig.Rig
	cluster *rig.Cluster
}

func (p pgkeel) healthy(ctx context.Context) ([]rig.Pod, error) {
	view, err := p.cluster.Healthy(ctx)
	return view.Pods(), err
}

func (p pgkeel) door(ctx context.Context) (d door, err error) {
	d.namespace, d.service = p.cluster.Namespace, p.cluster.ReadWrite()
	if d.Login, err = p.cluster.Login(ctx); err != nil {
		return d, err
	}
	d.ip, err = p.rig.ServiceIP(ctx, d.namespace, d.service)
	return d, err
}

func (p pgkeel) switchOver(ctx context.Context, _, to rig.Pod) error {
	_, err := p.cluster.Switchover(ctx, to.Name)
	return err
}

func (p pgkeel) rest(ctx context.Context) error { return p.cluster.AwaitRested(ctx) }

func (p pgkeel) steps(ctx context.Context, since time.Time) (detail string, err error) {
	_, err = p.cluster.AwaitHealth(ctx, "to put the failover in its journal", func(h api.Health) bool {
		for _, event := range h.Journal {
			if event.Time.After(since) && (event.Reason == "Failover" || event.Reason == "Switchover") {
				detail = event.Detail
				return true
			}
		}
		return false
	})
	return detail, err
}
