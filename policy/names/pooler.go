package names

// PoolerSecret holds all the secrets that a pooler has: certificates under the keys of Cluster.TLSSecret, and the
// password of PoolerRole under KeyPassword.
func (c Cluster) PoolerSecret() string { return c.Pooler() + "-tls" }

// The inside of a pooler's pod, and what it reaches.
const (
	// LabelPooler stands in for LabelCluster on a pooler's pods, so that nothing takes them for instances.
	LabelPooler     = "pgkeel.dev/pooler"
	PoolerContainer = "pgbouncer"

	// PoolerIdentity is the common name of a pooler's certificate. It may neither command an agent nor replicate.
	PoolerIdentity = "pgkeel_pooler"
	// PoolerPort is where an instance's agent tells poolers whether it is the primary, over mutual TLS.
	PoolerPort = 7434

	// PoolerFunction takes a role's name, and gives that and its stored password. It is in PoolerDatabase only.
	PoolerFunction = "pgkeel.pooler_login"
	PoolerDatabase = "postgres"

	PoolerDir = "/etc/pgkeel/pooler" // the ConfigMap Cluster.Pooler
	KeyPooler = "pooler.json"
)

// AnnotationFollows is on a further Service that heal routes like the read-write Service, and holds that one's name.
const AnnotationFollows = "pgkeel.dev/follows"
