package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/pgkeel/pgkeel/sync/signature"
)

// The keys of the Git Secret that concern commits.
const (
	keyTrusted    = "trustedKeys"
	keySigning    = "signingKey"
	keyPassphrase = "signingKeyPassphrase"
)

// signer is nil if there is no key to sign with.
func (r *Remote) signer() (*signature.Signer, error) {
	keys, err := r.signing.ReadAll(keySigning, keyPassphrase)
	if err != nil || keys[keySigning] == "" {
		return nil, err
	}
	signer, err := signature.ParseSigner(keys[keySigning], keys[keyPassphrase])
	return signer, inSecret(keySigning, err)
}

func (r *Remote) keyring() (signature.Keyring, error) {
	text, err := r.signing.Read(keyTrusted)
	if err != nil {
		return signature.Keyring{}, err
	}
	keyring, err := signature.ParseKeyring(text)
	return keyring, inSecret(keyTrusted, err)
}

func verify(keyring signature.Keyring, commit *object.Commit) error {
	signed, err := capture(commit.EncodeWithoutSignature)
	if err == nil {
		err = keyring.Verify(signed.data, commit.PGPSignature)
	}
	if err != nil {
		return fmt.Errorf("commit %.7s %w", commit.Hash, err)
	}
	return nil
}

// Verify checks that a trusted key signed the commit, and so vouches for all of its files.
func (r *Remote) Verify(s *Snapshot) error {
	keyring, err := r.keyring()
	if err != nil {
		return err
	}
	return verify(keyring, &s.commit)
}

// Guard is Verify for a branch on which pgkeel commits, where its next signature would vouch for whatever was
// there. It returns the tip if that is pgkeel's own or trusted. Otherwise it commits the files of the last that
// was, and returns that commit.
func (r *Remote) Guard(ctx context.Context, branch string, tip *Snapshot) (*Snapshot, error) {
	keyring, err := r.keyring()
	if err != nil {
		return nil, err
	}
	signer, err := r.signer()
	if err != nil {
		return nil, err
	} else if signer == nil {
		return nil, fmt.Errorf("verifying commits needs %s in the Git Secret, to tell pgkeel's own from others", keySigning)
	}
	keyring = keyring.With(signer)
	fault := verify(keyring, &tip.commit)
	if fault == nil || tip.Revision() == "" {
		return tip, nil
	}
	trusted, err := r.lastTrusted(ctx, branch, tip.commit.Hash, keyring)
	if err != nil {
		return nil, fmt.Errorf("%s: %v, and %w", branch, fault, err)
	}
	message := fmt.Sprintf("refused: status branch: %v\n\nThe files are those of %s again.\n", fault, trusted.Revision())
	return r.push(ctx, branch, tip.commit.Hash, trusted, []Commit{{Message: message, Time: time.Now().UTC()}})
}

func (r *Remote) lastTrusted(ctx context.Context, branch string, hash plumbing.Hash, keyring signature.Keyring) (*Snapshot, error) {
	listing, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	if listing.Heads[branch] != hash.String() {
		return nil, fmt.Errorf("the branch has moved on from %.7s", hash)
	}
	history, err := listing.download(hash, Unborn(), lookBack)
	if err != nil {
		return nil, err
	}
	for range lookBack {
		commit, err := history.commit(hash)
		if err != nil {
			return nil, err
		}
		if verify(keyring, &commit) == nil {
			return history.snapshot(hash)
		}
		if len(commit.ParentHashes) == 0 {
			break
		}
		hash = commit.ParentHashes[0]
	}
	return nil, fmt.Errorf("none of the last %d is trusted; push a signed commit to vouch for the branch", lookBack)
}
