// Package bucket owns how backups are declared: the store that holds them, and the points that can be restored.
// It imports nothing of Kubernetes, so that the agent can use it.
package bucket

import "time"

// Store says where an archive is, and how to get in.
type Store struct {
	// URL is s3://bucket/prefix, azblob://container/prefix or gs://bucket/prefix. Any number of clusters may share one.
	URL string `json:"url"`
	// Endpoint is that of a store other than the cloud's own.
	Endpoint string `json:"endpoint,omitempty"`
	// Region is that of an S3 bucket.
	Region string `json:"region,omitempty"`
	// PathStyle puts the bucket's name in the path and not in the host name. It is the default with an endpoint.
	PathStyle *bool `json:"pathStyle,omitempty"`
	// CA holds the certificate of a private authority. Its key is ca.crt unless another is named.
	CA *Reference `json:"ca,omitempty"`
	// Credentials are static keys. Without them the pod's cloud identity serves.
	Credentials *Credentials `json:"credentials,omitempty"`
	// Encryption holds age identities: the first encrypts, any decrypts. Its key is age.key unless another is named.
	Encryption *Reference `json:"encryption,omitempty"`
}

// Reference is one key of a Secret in the cluster's namespace.
type Reference struct {
	// Secret is the Secret's name.
	Secret string `json:"secret"`
	// Key is the key in it.
	Key string `json:"key,omitempty"`
}

// Credentials is a Secret in the cluster's namespace that holds a store's keys.
type Credentials struct {
	// Secret is the Secret's name.
	Secret string `json:"secret"`
	// IDKey is the key of the access key's ID, by default AWS_ACCESS_KEY_ID, or of the Azure account's name, by
	// default AZURE_STORAGE_ACCOUNT.
	IDKey string `json:"idKey,omitempty"`
	// SecretKey is the key of the secret: by default AWS_SECRET_ACCESS_KEY, AZURE_STORAGE_KEY, or credentials.json
	// for Google's service account file.
	SecretKey string `json:"secretKey,omitempty"`
}

// Keys are the values that a Store refers to.
type Keys struct {
	ID         string `json:"id,omitempty"`
	Secret     string `json:"secret,omitempty"`
	CA         string `json:"ca,omitempty"`
	Identities string `json:"identities,omitempty"`
}

// Target is a point to restore to. At most one of Time, LSN and Point is set; with none it is the archive's end.
type Target struct {
	// Time restores the commits up to that moment.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +optional
	Time time.Time `json:"time,omitzero"`
	// LSN restores up to that position in the log, such as 0/5A003F8.
	LSN string `json:"lsn,omitempty"`
	// Point restores up to the point of that name, made with pg_create_restore_point.
	Point string `json:"point,omitempty"`
	// Life is one of those that pgkeel backups lists. The default is the one that ran at Time, or else the latest.
	Life string `json:"life,omitempty"`
}

// Life is one data directory's unbroken history: from initdb, a restore or an import until the next.
// No two lives share a folder in the archive.
type Life struct {
	SystemID string `json:"systemID"`
	// Lineage tells apart the lives that have one system identifier. It is empty in the one that ran initdb.
	Lineage string `json:"lineage,omitempty"`
}

func (l Life) String() string {
	if l.Lineage == "" {
		return l.SystemID
	}
	return l.SystemID + "-" + l.Lineage
}
