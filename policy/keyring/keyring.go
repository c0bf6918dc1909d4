// Package keyring owns the one document in which sync hands a cluster's pods the secrets that its spec refers to.
// Pods mount it from the start, so a new role or a first backup needs no restart.
package keyring

import (
	"encoding/json"
	"errors"

	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// Format is the version of Ring as it is stored.
const Format = 1

// Ring holds each secret that could be found. What is missing waits for its Secret.
type Ring struct {
	Format int `json:"format"`
	// Passwords are those of the roles, by name. That of names.PoolerRole is there while the spec has a pooler.
	Passwords map[string]string `json:"passwords,omitempty"`
	// Backup, Restore and Import are for the parts of the spec with those names. Each is nil until it is complete.
	Backup  *bucket.Keys `json:"backup,omitempty"`
	Restore *bucket.Keys `json:"restore,omitempty"`
	Import  *origin.Keys `json:"import,omitempty"`
}

// Parse reads a stored ring. Its errors quote none of it.
func Parse(stored []byte) (Ring, error) {
	var ring Ring
	if json.Unmarshal(stored, &ring) != nil || ring.Format > Format {
		return Ring{}, errors.New("the keyring is unreadable, or of a later format")
	}
	return ring, nil
}
