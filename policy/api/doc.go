// Package api owns the types that people declare, and the two documents through which sync and heal talk:
// Accepted, which sync writes, and Health, which heal writes.
//
// +groupName=pgkeel.dev
// +versionName=v1
package api

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.21.0 crd paths=. output:crd:dir=../../charts/pgkeel/files
