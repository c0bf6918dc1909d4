package lint

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/connection"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/source"
)

type object struct{ namespace, kind, name string }

// clashes are the Services and Secrets that two clusters both want. Whichever comes second waits for the name.
func clashes(contents *source.Contents, good []Cluster) []Finding {
	var found []Finding
	owners := map[object]names.Cluster{}
	for _, cluster := range good {
		declared := contents.Clusters[cluster.Cluster]
		for _, wanted := range namedObjects(declared.Cluster) {
			if other, taken := owners[wanted]; taken {
				found = append(found, Finding{declared.Unit, cluster.Cluster, fmt.Sprintf("the %s %s is also that of %s", wanted.kind, wanted.name, other)})
			}
			owners[wanted] = cluster.Cluster
		}
	}
	return found
}

// namedObjects are those that pgkeel writes for a cluster, of the kinds whose names a spec can choose.
func namedObjects(cluster *api.PostgresCluster) []object {
	var all []object
	id, logins := cluster.ID(), cluster.Spec.Logins()
	for _, name := range slices.Concat(admit.OwnServices(id), slices.Sorted(maps.Keys(cluster.Spec.Services))) {
		if name != id.Pooler() || cluster.Spec.Pooler != nil {
			all = append(all, object{id.Namespace, "Service", name})
		}
	}
	for _, role := range slices.Sorted(maps.Keys(logins)) {
		login := logins[role]
		if name := connection.Secret(id, role, login); login.Password == nil || login.Password.Secret != name {
			all = append(all, object{id.Namespace, "Secret", name})
		}
	}
	return all
}
