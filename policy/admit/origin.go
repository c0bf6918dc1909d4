package admit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
)

var (
	restorePath = Path{"spec", "restore"}
	importPath  = Path{"spec", "import"}
)

func (e *Errors) checkOrigin(id names.Cluster, spec api.Spec) {
	switch {
	case spec.Restore != nil && spec.Import != nil:
		e.add(importPath, "cannot be given together with restore: a cluster starts from one place")
	case spec.Restore != nil:
		e.checkRestore(id, *spec.Restore, spec.Backup)
	case spec.Import != nil:
		e.checkImport(id, *spec.Import)
	}
}

func (e *Errors) checkRestore(id names.Cluster, restore origin.Restore, backup *api.Backup) {
	e.checkClusterName(restorePath.child("cluster"), restore.Cluster)
	if restore.Namespace != "" {
		e.checkNamespace(restorePath.child("namespace"), restore.Namespace)
	}
	e.checkTarget(restorePath, restore.Target)
	if restore.Store != nil {
		e.checkStore(restorePath.child("store"), *restore.Store)
	}
	namesake := id == names.Cluster{Namespace: cmp.Or(restore.Namespace, id.Namespace), Name: restore.Cluster}
	switch {
	case restore.Store == nil && backup == nil:
		e.add(restorePath.child("store"), "is required, since there is no backup to take it from")
	case namesake && backup != nil && (restore.Store == nil || samePlace(*restore.Store, backup.Store)):
		e.add(restorePath.child("cluster"), "is this cluster, which returns from its own backups unasked; to go back in time, use a restore Operation")
	}
}

func samePlace(a, b bucket.Store) bool {
	same := func(x, y string) bool { return strings.TrimSuffix(x, "/") == strings.TrimSuffix(y, "/") }
	return same(a.URL, b.URL) && same(a.Endpoint, b.Endpoint)
}

func (e *Errors) checkImport(id names.Cluster, from origin.Import) {
	checkChoice(e, importPath.child("method"), from.Method, origin.Physical, origin.Logical)
	switch at := importPath.child("host"); {
	case from.Host == "":
		e.add(at, "is required")
	case !isHost(from.Host):
		e.add(at, "must be one host name or address; port and user are fields of their own")
	case isOwnHost(id, from.Host):
		e.add(at, "is a Service of this very cluster; give the new cluster another name, or reach the old one by another Service")
	}
	if from.Port < 0 || from.Port > 65535 {
		e.add(importPath.child("port"), "must be from 1 to 65535")
	}
	if from.User != "" {
		e.addFault(importPath.child("user"), identifierFault(from.User))
	}
	switch at := importPath.child("sslMode"); {
	case strings.HasPrefix(from.SSLMode, "verify-") && from.CA == nil:
		e.add(at, "needs a ca to verify with")
	case from.SSLMode == "disable" && (from.CA != nil || from.Certificate != ""):
		e.add(at, "cannot be disable with a ca or a certificate")
	case from.SSLMode != "":
		checkChoice(e, at, from.SSLMode, "disable", "require", "verify-ca", "verify-full")
	}
}

func isOwnHost(id names.Cluster, host string) bool {
	service, domain, _ := strings.Cut(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	local := []string{"", id.Namespace, id.Namespace + ".svc", id.Namespace + ".svc.cluster.local"}
	return slices.Contains(OwnServices(id), service) && slices.Contains(local, domain)
}
