package agent

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/keyring"
	"github.com/pgkeel/pgkeel/policy/names"
)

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
