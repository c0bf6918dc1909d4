package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
)

// open reads the certificates and the volumes.
func open(ctx context.Context, options Options) (*agent, error) {
	a := &agent{Options: options, changed: newBell(), look: newBell(), sweep: newBell(), net: newNetwork()}
	a.duties, a.hurry, a.tidying = newBell(), newBell(), newBell()
	a.ring.Store(&keyring.Ring{})
	a.postgres = &postgres.Instance{
		Cluster: a.Cluster, Data: dataDir, Run: names.RunDir,
		Listen: "*", Port: names.PostgresPort, Log: a.PostgresLog, Memory: a.Memory,
	}
	if err := a.openCertificates(ctx); err != nil {
		return nil, err
	}
	stored, err := a.openVolume()
	if err != nil {
		return nil, err
	}
	slog.Info("opened the volume", "member", stored.ID, "data", stored.Data, "record", stored.Record.String())
	a.id, a.self = stored.ID, member.Boot(stored, a.Pod, a.Address, time.Now())
	a.timeout.Store(int64(stored.Settings.Timeout()))
	if err := errors.Join(a.openDisks(), a.postgres.Prepare(ctx), postgres.AdoptOrphans()); err != nil {
		return nil, err
	}
	a.measureDisks(nil)
	return a, nil
}

// openVolume finds out who this member is, and whether its data is still what the volume says.
func (a *agent) openVolume() (stored member.Volume, err error) {
	hasData, hasWAL, err := a.postgres.Present()
	if err != nil {
		return stored, err
	}
	fresh := member.Volume{
		Format: 1, Cluster: a.Cluster, Data: member.Blank,
		ID: record.MemberID("m" + strings.ToLower(rand.Text()[:12])),
	}
	if hasData {
		fresh.Data = member.Foreign
	}
	if a.volume, stored, err = volume.Open(names.DataDir, fresh); err != nil {
		return stored, err
	}
	switch {
	case stored.Cluster != a.Cluster:
		stored.Data = member.Foreign
	case (!hasData || !hasWAL) && (stored.Data == member.Whole || stored.Data == member.Recovering):
		a.mislaid, stored.Data = stored.Data, member.Ruined
	}
	return stored, nil
}

// openDisks opens the data volume and, if the pod has one, the WAL volume.
func (a *agent) openDisks() error {
	data, err := volume.OpenDisk(names.DataDir)
	a.disks = []*disk{{Disk: data, name: names.DataVolume}}
	if _, absent := os.Stat(names.WALDir); err != nil || absent != nil {
		return err
	}
	wal, err := volume.OpenDisk(names.WALDir)
	a.disks = append(a.disks, &disk{Disk: wal, name: names.WALVolume})
	a.postgres.WALDir = a.walDir(a.self.Lineage.ID)
	return err
}
