package admit

import (
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// Bounds are what an installation lets specs ask for. All but Namespaces are path.Match patterns, and with none
// everything is allowed.
type Bounds struct {
	Namespaces []string
	// Images are those of PostgreSQL and of the pooler.
	Images       []string
	Provisioners []string
	// Endpoints match a store's endpoint, or the scheme and bucket of one in the cloud's own store: s3://bucket.
	Endpoints   []string
	ImportHosts []string
}

// Check refuses a cluster that is out of bounds.
func (b Bounds) Check(cluster *api.PostgresCluster) Errors {
	var errs Errors
	if !slices.Contains(b.Namespaces, cluster.Namespace) {
		errs.add(Namespace, "%s is not among the chart's namespaces (%s)", cluster.Namespace, strings.Join(b.Namespaces, ", "))
	}
	spec := cluster.Spec
	errs.checkBound(imagePath, spec.Postgres.Image, "images", b.Images)
	if spec.Pooler != nil {
		errs.checkBound(poolerPath.child("image"), spec.Pooler.Image, "images", b.Images)
	}
	if spec.Storage.Provisioner != "" {
		errs.checkBound(storagePath.child("provisioner"), spec.Storage.Provisioner, "provisioners", b.Provisioners)
	}
	if spec.Backup != nil {
		errs.checkStoreBound(backupPath, spec.Backup.Store, b.Endpoints)
	}
	if spec.Restore != nil && spec.Restore.Store != nil {
		errs.checkStoreBound(restorePath.child("store"), *spec.Restore.Store, b.Endpoints)
	}
	if spec.Import != nil {
		errs.checkBound(importPath.child("host"), strings.ToLower(spec.Import.Host), "import hosts", b.ImportHosts)
	}
	return errs
}

func (e *Errors) checkBound(at Path, value, what string, patterns []string) {
	if len(patterns) > 0 && !matchesAny(patterns, value) {
		e.add(at, "is not among the chart's allowed %s (%s)", what, strings.Join(patterns, ", "))
	}
}

func (e *Errors) checkStoreBound(at Path, store bucket.Store, patterns []string) {
	if store.Endpoint != "" {
		e.checkBound(at.child("endpoint"), strings.TrimSuffix(store.Endpoint, "/"), "endpoints", patterns)
		return
	}
	scheme, rest, _ := strings.Cut(store.URL, "://")
	name, _, _ := strings.Cut(rest, "/")
	e.checkBound(at.child("url"), scheme+"://"+name, "endpoints", patterns)
}
