// Package names owns every name, label, path and port that two parts of pgkeel must agree on.
// It imports nothing of Kubernetes, so that the agent can use it.
package names

import (
	"strconv"
	"strings"
)

// Cluster identifies a database cluster, and derives the names of its objects.
type Cluster struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (c Cluster) String() string { return c.Namespace + "/" + c.Name }

// ReadWrite is the Service that leads to the primary.
func (c Cluster) ReadWrite() string { return c.Name + "-rw" }

// ReadOnly is the Service that leads to ready standbys.
func (c Cluster) ReadOnly() string { return c.Name + "-ro" }

// Read is the Service that leads to every ready instance.
func (c Cluster) Read() string { return c.Name + "-r" }

// Headless is the Service that names the pods.
func (c Cluster) Headless() string { return c.Name + "-headless" }

// AppSecret holds what an application needs to connect.
func (c Cluster) AppSecret() string { return c.Name + "-app" }

// Keyring is the Secret in which the pods find every secret that the spec refers to.
func (c Cluster) Keyring() string { return c.Name + "-keyring" }

// Pooler is the name of PgBouncer's Deployment and Service.
func (c Cluster) Pooler() string { return c.Name + "-pooler" }

// CASecret holds the cluster's certificate authority. No database pod mounts it.
func (c Cluster) CASecret() string { return c.Name + "-ca" }

// TLSSecret holds the certificate that the cluster's instances share.
func (c Cluster) TLSSecret() string { return c.Name + "-tls" }

// Accepted is the ConfigMap in which sync tells heal what is wanted.
func (c Cluster) Accepted() string { return c.Name + "-accepted" }

// Record is the ConfigMap in which heal keeps the record and tells sync what is.
func (c Cluster) Record() string { return c.Name + "-record" }

// Tombstone is the ConfigMap from which sync finishes a destruction once Accepted is gone.
func (c Cluster) Tombstone() string { return c.Name + "-tombstone" }

// ParseClaim tells which volume of which pod a claim's name stands for, if it is one of the cluster's.
func (c Cluster) ParseClaim(claim string) (volume, pod string, ok bool) {
	volume, pod, _ = strings.Cut(claim, "-")
	return volume, pod, (volume == DataVolume || volume == WALVolume) && pod == c.Pod(Ordinal(pod))
}

// Pod is the name of the pod with that ordinal.
func (c Cluster) Pod(ordinal int) string { return c.Name + "-" + strconv.Itoa(ordinal) }

// ServerName is the name that instances verify in each other's certificate. They connect by address.
func (c Cluster) ServerName() string { return c.Headless() + "." + c.Namespace + ".svc" }

// Claim is the name of a pod's data claim.
func Claim(pod string) string { return DataVolume + "-" + pod }

// WALClaim is the name of a pod's WAL claim, where the spec asks for one.
func WALClaim(pod string) string { return WALVolume + "-" + pod }

// HealLease is the Lease that heal renews for as long as it reports.
const HealLease = "pgkeel-heal"

// Ordinal is the number that ends a pod's name, or -1.
func Ordinal(pod string) int {
	n, err := strconv.Atoi(pod[strings.LastIndexByte(pod, '-')+1:])
	if err != nil {
		return -1
	}
	return n
}

// Labels and annotations.
const (
	// LabelCluster is on every namespaced object of a cluster, pods and claims included. Its value is the name.
	LabelCluster = "pgkeel.dev/cluster"
	// LabelRole is RolePrimary or RoleStandby on a pod that should take clients, and absent on any other.
	LabelRole = "pgkeel.dev/role"
	// LabelServing is "true" exactly where LabelRole is set, because a Service cannot select on either of two values.
	LabelServing = "pgkeel.dev/serving"
	// LabelPod is the StatefulSet controller's label by which the read-write Service selects one pod.
	LabelPod = "statefulset.kubernetes.io/pod-name"

	RolePrimary = "primary"
	RoleStandby = "standby"

	// AnnotationTerm is the term for which the read-write Service was last routed.
	AnnotationTerm = "pgkeel.dev/term"
	// AnnotationPaused on a PostgresCluster pauses it. Its value is the reason.
	AnnotationPaused = "pgkeel.dev/paused"

	// AnnotationOwner holds Cluster.String on every object that pgkeel made for the cluster. Labels get copied
	// about, so only this counts as ownership.
	AnnotationOwner = "pgkeel.dev/owner"
	// AnnotationStorage is on each claim template, and so on the claims made from it. It changes when existing
	// volumes no longer do, and heal then moves each instance whose data claim has another value.
	AnnotationStorage = "pgkeel.dev/storage"
	// AnnotationDigest is a digest of an object as it was last rendered.
	AnnotationDigest = "pgkeel.dev/digest"

	// LabelNamespace, LabelCluster and AnnotationClaim on a volume lead back to its claim once that is gone.
	LabelNamespace  = "pgkeel.dev/namespace"
	AnnotationClaim = "pgkeel.dev/claim"
	// LabelSuperseded is "true" on a retained volume whose claim has since been rebuilt on another.
	LabelSuperseded = "pgkeel.dev/superseded"
	// AnnotationKeep on a volume says why pgkeel never frees it.
	AnnotationKeep = "pgkeel.dev/keep"
)

// Keys in ConfigMaps and Secrets.
const (
	KeyAccepted = "accepted.json"
	KeyLedger   = "ledger.json"
	KeyRecord   = "record.json"
	KeyHealth   = "health.json"

	KeyCACert   = "ca.crt"
	KeyCAKey    = "ca.key"
	KeyCert     = "tls.crt"
	KeyKey      = "tls.key"
	KeyPassword = "password"
	KeyRing     = "keyring.json"
)

// The common names of the two kinds of certificate that a cluster's authority signs.
const (
	// MemberIdentity is also the PostgreSQL role that replicates.
	MemberIdentity     = "pgkeel_member"
	ControllerIdentity = "pgkeel_controller"
)

// PoolerRole is the PostgreSQL role with which PgBouncer looks passwords up.
const PoolerRole = "pgkeel_pooler"

// App is both the application's database and the role that owns it.
const App = "app"

// The inside of a database pod.
const (
	Container  = "postgres"
	DataVolume = "data"
	WALVolume  = "wal"
	BinVolume  = "bin"

	BinDir  = "/opt/pgkeel"         // where the init container puts the agent
	DataDir = "/var/lib/pgkeel"     // the data claim
	WALDir  = "/var/lib/pgkeel-wal" // the WAL claim, if there is one
	RunDir  = "/run/pgkeel"         // in memory: PostgreSQL's socket and configuration
	TLSDir  = "/etc/pgkeel/tls"     // Cluster.TLSSecret
	RingDir = "/etc/pgkeel/keyring" // Cluster.Keyring

	UsersFile = "passwd" // in BinDir, mounted over the image's
	// ImageFault begins the last words of a container whose image cannot run PostgreSQL.
	ImageFault = "the image "

	PostgresPort = 5432
	AgentPort    = 7432 // mutual TLS
	ProbePort    = 7433 // plain HTTP, ReadyPath only
	MetricsPort  = 9187 // plain HTTP, /metrics
	ReadyPath    = "/ready"

	EnvNamespace = "PGKEEL_NAMESPACE"
	EnvCluster   = "PGKEEL_CLUSTER"
	EnvPod       = "PGKEEL_POD"
	EnvPodIP     = "PGKEEL_POD_IP"
	EnvMemory    = "PGKEEL_MEMORY" // the container's memory limit in bytes, if it has one
)

// Where the pgkeel image holds its programs.
const (
	ImageCommand  = "/usr/local/bin/pgkeel"
	ImageAgent    = "/usr/local/bin/pgkeel-agent"
	ImageArchiver = "/usr/local/bin/pgkeel-archiver"
)
