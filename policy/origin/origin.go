// Package origin owns where a new cluster's data comes from, if not from initdb: a backup, or a server elsewhere.
// It imports nothing of Kubernetes, so that the agent can use it.
package origin

import (
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/inside"
)

// Origin matters only until the cluster has data. A cluster that has backups of its own returns from those.
type Origin struct {
	// Restore starts the cluster from another's backup.
	Restore *Restore `json:"restore,omitempty"`
	// Import starts the cluster from a PostgreSQL server that runs elsewhere.
	Import *Import `json:"import,omitempty"`
}

// Restore names a point in another cluster's archive.
type Restore struct {
	// Cluster is the other cluster's name.
	Cluster string `json:"cluster"`
	// Namespace is the other cluster's. The default is this one's.
	Namespace string `json:"namespace,omitempty"`
	// Store holds the other cluster's archive. The default is this one's backup.
	Store *bucket.Store `json:"store,omitempty"`

	bucket.Target `json:",inline"`
}

// Method is a way to import.
type Method string

// The methods.
const (
	Physical Method = "physical" // clone, follow, and take over at a cutover Operation
	Logical  Method = "logical"  // dump and restore
)

// Import names a server, and the way to take its data.
type Import struct {
	// Method is physical (clone and follow until a cutover) or logical (dump and restore).
	// +kubebuilder:validation:Enum=physical;logical
	Method Method `json:"method"`
	// Host is the server's name or address.
	Host string `json:"host"`
	// Port is 5432 unless given.
	Port int32 `json:"port,omitempty"`
	// User is a role that may replicate (physical) or a superuser (logical). The default is postgres.
	User string `json:"user,omitempty"`
	// Password is the role's.
	Password *inside.Password `json:"password,omitempty"`
	// Certificate names a Secret with the role's tls.crt and tls.key.
	Certificate string `json:"certificate,omitempty"`
	// CA holds the certificate of the server's authority. Its key is ca.crt unless another is named.
	CA *bucket.Reference `json:"ca,omitempty"`
	// SSLMode is libpq's. The default is verify-full with a CA, and require without.
	// +kubebuilder:validation:Enum=disable;require;verify-ca;verify-full
	SSLMode string `json:"sslMode,omitempty"`
}

// Keys are the values that an Import refers to.
type Keys struct {
	Password string `json:"password,omitempty"`
	Cert     string `json:"cert,omitempty"`
	Key      string `json:"key,omitempty"`
	CA       string `json:"ca,omitempty"`
}
