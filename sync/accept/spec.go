package accept

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/render/source"
)

// Proposal is a spec that has passed every check that needs no live facts.
type Proposal struct {
	Cluster    *api.PostgresCluster
	origin     Origin
	unit       string
	revision   string
	generation int64
}

// Refuse notes a fault of the proposal.
func (s *State) Refuse(p *Proposal, fault string) {
	if p.unit != "" {
		fault = source.Problem{File: p.unit, Message: fault}.Error()
	}
	s.Ledger.Refused, s.Ledger.RefusedDigest = fault, p.Cluster.Digest()
}

// Applied says whether the PostgresCluster object, which may be nil, is someone else's declaration and not
// pgkeel's mirror of one in Git. While Git declares a cluster, replacing its mirror is just another edit.
func (s *State) Applied(object *unstructured.Unstructured) bool {
	return object != nil && !objects.Owned(s.ID, object) && (s.Ledger.Origin != FromGit || s.Ledger.Orphaned)
}

// Declared says whether anything asks for the cluster.
func (s *State) Declared(git Git, object *unstructured.Unstructured) bool {
	return s.Applied(object) || git.Source != nil && git.Source.Clusters[s.ID] != nil
}

// Propose finds the spec that is declared now, and notes whether the cluster is refused or orphaned.
// It returns nil if there is no good spec.
func (s *State) Propose(git Git, object *unstructured.Unstructured, bounds admit.Bounds) *Proposal {
	if git.Awaits(s.ID) && !s.Applied(object) {
		return nil
	}
	if git.Source != nil {
		s.Ledger.RefusedDigest = ""
	}
	var proposal *Proposal
	switch {
	case s.Applied(object):
		proposal = s.proposeObject(git, object)
	case git.Source != nil:
		proposal = s.proposeSource(git)
	case s.Ledger.Origin == FromKubernetes:
		s.Ledger.Refused, s.Ledger.Orphaned = "", true
	}
	s.updateFate(git)
	if proposal == nil {
		return nil
	}
	errs := bounds.Check(proposal.Cluster)
	if s.HasSpec() {
		errs = append(errs, admit.Change(s.Spec, proposal.Cluster.Spec)...)
	}
	if errs != nil {
		s.Refuse(proposal, errs.String())
		return nil
	}
	return proposal
}

func (s *State) proposeObject(git Git, object *unstructured.Unstructured) *Proposal {
	s.Ledger.Origin, s.Ledger.Unit, s.Ledger.Refused, s.Ledger.Orphaned = FromKubernetes, "", "", false
	if git.Source != nil {
		s.Ledger.Rival = ""
		if declared := git.Source.Clusters[s.ID]; declared != nil {
			s.Ledger.Rival = declared.Unit
			if declared.Cluster != nil {
				s.Ledger.RefusedDigest = declared.Cluster.Digest()
			}
		}
	}
	if s.Ledger.Rival != "" {
		s.Ledger.Refused = s.Ledger.Rival + ": a PostgresCluster of this name was applied by someone else, and is not taken over"
	}
	cluster, errs := admit.Cluster(admit.Document{
		"apiVersion": api.GroupVersion,
		"metadata":   admit.Document{"namespace": s.ID.Namespace, "name": s.ID.Name},
		"spec":       object.Object["spec"],
	})
	if errs != nil {
		s.Ledger.Refused, s.Ledger.RefusedDigest = errs.String(), ""
		return nil
	}
	return &Proposal{Cluster: cluster, origin: FromKubernetes, generation: object.GetGeneration()}
}

func (s *State) proposeSource(git Git) *Proposal {
	declared := git.Source.Clusters[s.ID]
	s.Ledger.Rival, s.Ledger.Refused, s.Ledger.Orphaned = "", "", false
	if declared == nil {
		if problem, ok := git.Source.Broken[s.Ledger.Unit]; ok {
			s.Ledger.Refused = problem.Error()
		} else {
			s.Ledger.Orphaned = true
		}
		return nil
	}
	s.Ledger.Unit = declared.Unit
	if declared.Cluster == nil {
		faults := make([]string, len(declared.Problems))
		for i, problem := range declared.Problems {
			faults[i] = problem.Error()
		}
		s.Ledger.Refused = strings.Join(faults, "; ")
		return nil
	}
	return &Proposal{Cluster: declared.Cluster, origin: FromGit, unit: declared.Unit, revision: git.Revision}
}

// IsNew says whether taking the proposal would change anything.
func (s *State) IsNew(p *Proposal) bool {
	return !s.HasSpec() || s.Ledger.Origin != p.origin || s.Ledger.Generation != p.generation ||
		marshal(s.Spec) != marshal(p.Cluster.Spec) ||
		!maps.Equal(s.Ledger.Labels, p.Cluster.Labels) || !maps.Equal(s.Ledger.Annotations, p.Cluster.Annotations)
}

// Take puts the proposal in force.
func (s *State) Take(p *Proposal) {
	if s.Ledger.Token == "" {
		s.Ledger.Token = newToken()
	}
	s.Format, s.Spec = api.AcceptedFormat, p.Cluster.Spec
	l := &s.Ledger
	l.Format, l.Origin, l.Revision, l.Generation = LedgerFormat, p.origin, p.revision, p.generation
	l.Labels, l.Annotations = p.Cluster.Labels, p.Cluster.Annotations
}
