package accept

import (
	"maps"
	"reflect"
	"slices"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
	"github.com/pgkeel/pgkeel/render/source"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Git is what was last read of the repository. It never changes.
type Git struct {
	// Reachable says that the last attempt to read it succeeded.
	Reachable bool
	Revision  string
	// Lineage stays the same for as long as each revision is known to descend from the one before. It is 0 for none.
	Lineage int
	// Source is nil until the source branch has been read, and while it does not exist.
	Source *source.Contents
	// Status is nil until the repository has been read. A branch that does not exist reads as an empty one.
	Status *status.Branch
}

// Clusters lists those that either branch speaks of. Some may appear twice.
func (g Git) Clusters() []names.Cluster {
	var ids []names.Cluster
	if g.Source != nil {
		ids = slices.AppendSeq(ids, maps.Keys(g.Source.Clusters))
	}
	if g.Status != nil {
		ids = slices.AppendSeq(ids, maps.Keys(g.Status.Reports))
	}
	return ids
}

// Awaits says that the cluster may be in a unit which is still being built.
func (g Git) Awaits(id names.Cluster) bool {
	return g.Source != nil && g.Source.Clusters[id] == nil && len(g.Source.Pending) > 0
}

// Differs says whether there is anything new to decide about the cluster.
func (g Git) Differs(old Git, id names.Cluster) bool {
	if g.Reachable != old.Reachable || g.Lineage != old.Lineage || (g.Source == nil) != (old.Source == nil) || (g.Status == nil) != (old.Status == nil) {
		return true
	}
	return g.Source != old.Source && !reflect.DeepEqual(g.sourceSays(id), old.sourceSays(id)) ||
		g.Status != old.Status && !reflect.DeepEqual(g.statusSays(id), old.statusSays(id))
}

func (g Git) sourceSays(id names.Cluster) []any {
	s := g.Source
	return []any{s.Clusters[id], s.Broken, s.Pending, s.Operations[id], s.Flags == nil, s.Flags[id], s.Flags[pause.Everything]}
}

func (g Git) statusSays(id names.Cluster) []any {
	b := g.Status
	return []any{b.Flags[id], b.Flags[pause.Everything], b.Flagged(id), b.Unreadable[id], b.Reports[id].Flags, b.Reports[id].Phase == api.Destroyed}
}
