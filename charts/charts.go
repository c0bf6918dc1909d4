// Package charts holds the Helm chart, and gives programs its generated CRD.
package charts

import _ "embed"

// CRD is the CustomResourceDefinition of PostgresCluster, as YAML.
//
//go:embed pgkeel/files/pgkeel.dev_postgresclusters.yaml
var CRD []byte
