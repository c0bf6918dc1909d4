package accept

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/sync/status"
)

// Destruction is the decision to delete a cluster with its data.
type Destruction struct {
	// Request is the Operation that asked for it. It is nil where the spec did, with whenRemoved.
	Request *api.Request `json:"request,omitempty"`
	// Left are the volumes that will not be freed, each with the reason.
	Left []string `json:"left,omitempty"`
}

// updateFate judges the removal of a spec that asks to be destroyed. It does so once, on the revision that
// removed it, so that repairing an accident halfway cannot complete it.
func (s *State) updateFate(git Git) {
	l := &s.Ledger
	switch {
	case git.Source == nil:
	case !l.Orphaned:
		l.Doomed, l.Spared = false, ""
		if git.Source.Clusters[s.ID] != nil {
			s.declaredIn = git.Lineage
		}
	case s.Spec.WhenRemoved == api.FateDestroy && !l.Doomed && l.Spared == "":
		l.Spared = s.doubt(git)
		l.Doomed = l.Spared == ""
	}
}

// doubt says why the spec's absence may be an accident.
func (s *State) doubt(git Git) string {
	switch {
	case s.Ledger.Origin != FromGit:
		return "only a commit that removes the spec does that"
	case s.declaredIn == 0:
		return "pgkeel did not see the commit that removed it"
	case s.declaredIn != git.Lineage:
		return "the branch may have been rewritten"
	case len(git.Source.Problems) > 0:
		return "the revision has faults that may hide it"
	case len(git.Source.Clusters) == 0 || git.Source.Empty[s.Ledger.Unit]:
		return "the render came out empty"
	}
	return ""
}

// UpdateDestruction decides on the cluster's end, if that is due. It follows UpdateRequests, so that the token is
// spent and the decision recorded by the same write.
func (s *State) UpdateDestruction(git Git, storage Storage, now time.Time) {
	end := &Destruction{}
	if i := slices.IndexFunc(s.Requests, func(r api.Request) bool { return r.Action == api.Destroy }); i >= 0 {
		end.Request = &s.Requests[i]
	} else if !s.Ledger.Doomed || s.Frozen(now) || git.Source == nil || git.Awaits(s.ID) {
		return // the spec may have come back during a pause, in what is not read yet
	}
	for _, volume := range storage.Volumes {
		if why := Unfreed(volume); why != "" {
			end.Left = append(end.Left, fmt.Sprintf("%s (%s)", volume.Name, why))
		}
	}
	// heal must not take the dying pods for a failure.
	s.Ledger.Destroying, s.Requests, s.Pause = end, nil, &api.Pause{Scope: api.ScopeAll, Reason: "being destroyed"}
}

// Obituary reports on a destruction. Pending is what it still waits for, or empty once nothing is left.
func (s *State) Obituary(pending string) status.Report {
	end := s.Ledger.Destroying
	r := status.Report{Phase: api.Destroyed, Operations: s.Ledger.Results, Destroyed: s.Birth.Destroyed}
	if pending != "" {
		cause := "its spec was removed, with whenRemoved: destroy"
		if end.Request != nil {
			cause = "operation " + end.Request.Name + " asked for it"
		}
		r.Phase, r.Message, r.SystemID = api.Destroying, cause+"; "+pending, s.Birth.SystemID
		return r
	}
	r.Destroyed = status.Ended(append(slices.Clip(r.Destroyed), s.Birth.SystemID), "")
	if len(end.Left) > 0 {
		r.Message = "these volumes are yours to delete: " + strings.Join(end.Left, ", ")
	}
	if end.Request != nil {
		r.Operations = append(slices.Clip(r.Operations), resultOf(*end.Request, true, ""))
	}
	return r
}
