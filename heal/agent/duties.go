package agent

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
)

// dutyLook is how often the duties are looked at when nothing has been stored.
const dutyLook = 500 * time.Millisecond

// attend keeps the duties going: all that may take long and that no step may wait for.
func (a *agent) attend(ctx context.Context) {
	var shipping, job, cataloguing duty
	var ring ringFile
	for sleep(ctx, dutyLook, a.duties) {
		if err := ring.read(); err != nil {
			slog.Warn("cannot read the keyring", "error", err)
		}
		a.ring.Store(ring.Ring)
		self, server := a.current()
		shipping.keep(ctx, a.shipment(self, server))
		job.keep(ctx, a.assignment(self))
		cataloguing.keep(ctx, a.inventory(self, server))
	}
}

// errand is what a duty is to do. Two that are deeply equal do the same.
type errand interface{ run(context.Context) }

// duty runs one errand at a time.
type duty struct {
	errand errand
	cancel context.CancelFunc
	done   chan struct{}
}

// keep ends any other errand, and once that has returned begins this one, unless it is nil.
func (d *duty) keep(ctx context.Context, wanted errand) {
	if d.errand != nil && !reflect.DeepEqual(d.errand, wanted) {
		d.cancel()
		<-d.done
		d.errand = nil
	}
	if d.errand == nil && wanted != nil {
		ctx, cancel := context.WithCancel(ctx)
		*d = duty{errand: wanted, cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(d.done)
			wanted.run(ctx)
		}()
	}
}

// ringFile is the mounted keyring. Ring is replaced only when the file has changed.
type ringFile struct {
	*keyring.Ring
	stored []byte
}

func (f *ringFile) read() error {
	stored, err := os.ReadFile(filepath.Join(names.RingDir, names.KeyRing))
	if f.Ring == nil {
		f.Ring = &keyring.Ring{}
	}
	if bytes.Equal(stored, f.stored) {
		return nil
	}
	f.stored = stored
	ring, malformed := keyring.Parse(stored)
	if err == nil && malformed == nil {
		f.Ring = &ring
	}
	return errors.Join(err, malformed)
}

// store is an archive with the keys that are at hand for it.
type store struct {
	archiver.Client
	// lacking says that some are not. The mounted keyring can trail the spec.
	lacking bool
}

func (a *agent) storeOf(cluster names.Cluster, declared bucket.Store, keys *bucket.Keys) store {
	s := store{Client: archiver.Client{
		Program: filepath.Join(names.BinDir, filepath.Base(names.ImageArchiver)), Cluster: cluster, Store: declared, Memory: a.Memory,
	}}
	if keys != nil {
		s.Keys = *keys
	}
	s.lacking = declared.Credentials != nil && s.Keys.Secret == "" || declared.Encryption != nil && s.Keys.Identities == "" ||
		declared.CA != nil && s.Keys.CA == ""
	return s
}

// ownStore is the cluster's own archive, or nil if it has none.
func (a *agent) ownStore(self *member.Self) *store {
	if backup := self.OfferedSettings.Backup; backup != nil {
		return new(a.storeOf(a.Cluster, backup.Store, a.ring.Load().Backup))
	}
	return nil
}

// open gives the client, unless it would go without a key that the spec names.
func (s *store) open() (archiver.Client, error) {
	switch {
	case s == nil:
		return archiver.Client{}, errors.New("the spec has no backup")
	case s.lacking:
		return archiver.Client{}, errors.New("waiting for a Secret of the store")
	}
	return s.Client, nil
}
