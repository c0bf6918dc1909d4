package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/link"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/volume"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pki"
)

// open reads the certificates and the volumes.
func open(ctx context.Context, options Options) (*agent, error) {
	var failed error
	read := func(key string) []byte {
		content, err := os.ReadFile(filepath.Join(names.TLSDir, key))
		failed = errors.Join(failed, err)
		return content
	}
	a := &agent{Options: options, changed: newBell(), look: newBell(), sweep: newBell(), net: newNetwork()}
	a.postgres = &postgres.Instance{
		Cluster: a.Cluster, Data: filepath.Join(names.DataDir, "pgdata"), Run: names.RunDir,
		Listen: "*", Port: names.PostgresPort, Log: a.PostgresLog, Memory: a.Memory,
		Authority: read(names.KeyCACert), Own: pki.Pair{Cert: read(names.KeyCert), Key: read(names.KeyKey)},
	}
	var err error
	if a.credentials, err = link.Credentials(a.Cluster, a.postgres.Authority, a.postgres.Own); errors.Join(failed, err) != nil {
		return nil, errors.Join(failed, err)
	}
	stored, err := a.openVolume()
	if err != nil {
		return nil, err
	}
	slog.Info("opened the volume", "member", stored.ID, "data", stored.Data, "record", stored.Record.String())
	a.self = member.Boot(stored, a.Pod, a.Address, time.Now())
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
		Format: member.VolumeFormat, Cluster: a.Cluster, Data: member.Blank,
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

// openDisks opens the data volume and, if the pod has one, the WAL volume. The WAL's directory is named after the
// member, so that a data directory never runs on another member's WAL.
func (a *agent) openDisks() error {
	data, err := volume.OpenDisk(names.DataDir)
	a.disks = []*disk{{Disk: data, name: names.DataVolume}}
	if _, absent := os.Stat(names.WALDir); err != nil || absent != nil {
		return err
	}
	wal, err := volume.OpenDisk(names.WALDir)
	a.disks = append(a.disks, &disk{Disk: wal, name: names.WALVolume})
	a.postgres.WALDir = a.walDir(a.self.ID)
	return err
}

func (a *agent) walDir(id record.MemberID) string {
	return filepath.Join(names.WALDir, fmt.Sprintf("%s_%s_%s", a.Cluster.Namespace, a.Cluster.Name, id))
}
