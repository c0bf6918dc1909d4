//go:build linux

package backup

import (
	"context"
	"errors"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
)

// keel drives pgkeel-archiver as the agent does.
type keel struct {
	*bench
	client archiver.Client
	life   bucket.Life
	feeder archiver.Feeder
}

func newKeel(b *bench, prefix string) tool {
	store := b.store.Store(prefix)
	store.Endpoint = "https://" + b.store.TLSAddress
	return &keel{bench: b, client: archiver.Client{
		Program: b.Program, Bin: b.bin, Cluster: names.Cluster{Namespace: "bench", Name: "shop"}, Store: store, Keys: b.store.Keys(),
	}}
}

func (k *keel) attach(ctx context.Context, data string) (*database, error) {
	db, err := k.start(ctx, data, scratch.Primary, map[string]string{})
	if err != nil {
		return nil, err
	}
	return db, db.session.QueryRow(ctx, `select system_identifier::text from pg_control_system()`).Scan(&k.life.SystemID)
}

func (k *keel) feed(ctx context.Context, db *database) (record.LSN, error) {
	now := time.Now()
	safe, err := db.flushed(ctx)
	k.feeder.Feed(archiver.Feed{History: record.History{Timeline: 1}, Safe: safe, At: now})
	return safe, err
}

func (k *keel) archive(ctx context.Context, db *database) error {
	safe, err := k.feed(ctx, db)
	if err != nil {
		return err
	}
	outcome := make(chan error, 1)
	tell := func(err error) {
		select {
		case outcome <- err:
		default:
		}
	}
	go func() {
		tell(k.client.Ship(ctx, archiver.Source{Data: db.data, Life: k.life}, &k.feeder, func(status archiver.Status) {
			switch {
			case status.Failing != "" || status.Hole:
				tell(errors.New("shipping fails or has left a hole: " + status.Failing))
			case status.Archived == wal.Floor(safe):
				tell(nil)
			}
		}))
	}()
	return <-outcome
}

func (k *keel) backup(ctx context.Context, db *database) error {
	var feeding error
	_, err := k.client.Backup(ctx, archiver.BackupJob{Life: k.life, Socket: db.Socket(), Port: scratch.Port}, func(p archiver.Progress) {
		if p.Phase == archiver.Awaiting { // a primary has switched segments by itself
			_, feeding = k.feed(ctx, db)
		}
	})
	return errors.Join(err, feeding)
}

func (k *keel) restore(ctx context.Context, data string) error {
	_, err := k.client.Restore(ctx, archiver.RestoreJob{Data: data}, func(archiver.Progress) {})
	return err
}
