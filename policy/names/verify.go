package names

// What the pod that verifies a backup is told, beside EnvNamespace and EnvCluster.
const (
	EnvStore      = "PGKEEL_STORE"      // a bucket.Store as JSON
	EnvLife       = "PGKEEL_LIFE"       // the life to check; the default is the latest
	EnvParameters = "PGKEEL_PARAMETERS" // the spec's parameters as a JSON map
)
