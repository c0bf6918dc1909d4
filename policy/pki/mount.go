package pki

import (
	"bytes"
	"errors"
	"io/fs"
	"time"

	"github.com/pgkeel/pgkeel/policy/names"
)

// The keys of Cluster.TLSSecret that are there round a certificate of the user's.
const (
	keyServerCert = "server.crt"
	keyServerKey  = "server.key"
	keyServerCA   = "server-ca.crt"
)

// AnnotationRefreshed on a pod is when a Secret that it mounts last changed, in UTC, so that later is greater.
const AnnotationRefreshed = "pgkeel.dev/refreshed"

// Host is the name that the connection Secrets give. It is in every certificate that a cluster's PostgreSQL may show,
// the user's included, so instances verify it too.
func Host(cluster names.Cluster) string {
	return cluster.ReadWrite() + "." + cluster.Namespace + ".svc"
}

// Mount is the content of Cluster.TLSSecret.
type Mount struct {
	// Authorities are pgkeel's. No other vouches for a member or a controller.
	Authorities []byte
	// Member is the certificate that the instances share.
	Member Pair
	// Server is the user's certificate, if PostgreSQL is to show that one.
	Server Pair
	// Clients are the authorities that the connection Secrets carry.
	Clients []byte
}

// ReadMount reads the Secret where a pod has it. It fails if the kubelet swaps a pair between two of the files.
func ReadMount(dir fs.FS) (Mount, error) {
	data := map[string][]byte{}
	for _, key := range []string{names.KeyCACert, names.KeyCert, names.KeyKey, keyServerCA, keyServerCert, keyServerKey} {
		content, err := fs.ReadFile(dir, key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Mount{}, err
		}
		data[key] = content
	}
	return ParseMount(data)
}

// ParseMount reads the data of the Secret.
func ParseMount(data map[string][]byte) (Mount, error) {
	m := Mount{
		Authorities: Join(data[names.KeyCACert]), Clients: Join(data[keyServerCA]),
		Member: Pair{Cert: data[names.KeyCert], Key: data[names.KeyKey]},
		Server: Pair{Cert: data[keyServerCert], Key: data[keyServerKey]},
	}
	if m.Authorities == nil || m.Member.leaf() == nil || !m.Server.Equal(Pair{}) && m.Server.leaf() == nil {
		return Mount{}, errors.New("a certificate is missing, or does not go with its key")
	}
	if m.Clients == nil {
		m.Clients = m.Authorities
	}
	return m, nil
}

// Data is what ParseMount reads.
func (m Mount) Data() map[string][]byte {
	data := map[string][]byte{names.KeyCACert: m.Authorities, names.KeyCert: m.Member.Cert, names.KeyKey: m.Member.Key}
	if m.Server.Cert != nil {
		data[keyServerCert], data[keyServerKey] = m.Server.Cert, m.Server.Key
	}
	if !bytes.Equal(m.Clients, m.Authorities) {
		data[keyServerCA] = m.Clients
	}
	return data
}

// Shown is the certificate for clients. The user's gives way as it expires, also while sync is down, or no
// standby could connect.
func (m Mount) Shown(now time.Time) Pair {
	if m.Server.lasts(now) {
		return m.Server
	}
	return m.Member
}

// ServerAuthorities vouch for whichever certificate an instance's PostgreSQL shows, under the name Host.
func (m Mount) ServerAuthorities() []byte { return Join(m.Authorities, m.Clients) }
