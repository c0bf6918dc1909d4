// Package accept owns what sync decides about a cluster: which spec and pauses are in force, which Operations
// are due, and whether a database may be born. It does no I/O.
package accept

import (
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/render/objects"
	"github.com/pgkeel/pgkeel/sync/status"
)

// LedgerFormat is the version of Ledger as it is stored.
const LedgerFormat = 1

// State is all that sync remembers of a cluster. Its methods replace slices and maps and never write into them,
// so a copy is a snapshot.
type State struct {
	ID names.Cluster
	api.Accepted
	Ledger Ledger
}

// Origin says who declares a cluster.
type Origin string

// The origins of a spec.
const (
	FromGit        Origin = "git"
	FromKubernetes Origin = "kubernetes" // an object that kubectl, Flux or Argo CD applied
)

// Ledger is the part of State that heal has no use for.
type Ledger struct {
	Format int    `json:"format"`
	Origin Origin `json:"origin"`
	// Unit is the kustomization or file that last declared the cluster.
	Unit string `json:"unit,omitempty"`
	// Rival is the unit that declares a cluster which someone else has applied.
	Rival string `json:"rival,omitempty"`
	// Revision or Generation brought the spec in force.
	Revision   string `json:"revision,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	// Labels and Annotations are those of the spec in Git.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Agent and Class are pinned, so that neither an upgrade under a pause nor a new default class changes anything.
	Agent objects.Image `json:"agent"`
	Class objects.Class `json:"class"`

	Refused  string        `json:"refused,omitempty"`
	Orphaned bool          `json:"orphaned,omitempty"`
	Flags    []status.Flag `json:"flags,omitempty"`
	// Annotated is the object on which the pause annotation was last seen.
	Annotated types.UID    `json:"annotated,omitempty"`
	Results   []api.Result `json:"results,omitempty"`

	// SpecChanged and PauseChanged are the values of Accepted.Changed that heal must have observed before
	// a spec counts as running, or a pause as holding.
	SpecChanged  time.Time `json:"specChanged,omitzero"`
	PauseChanged time.Time `json:"pauseChanged,omitzero"`
}

// HasSpec says whether a spec was ever accepted.
func (s *State) HasSpec() bool { return s.Format != 0 }

// Objects renders the spec in force.
func (s *State) Objects() objects.Cluster {
	return objects.Cluster{Cluster: s.ID, Spec: s.Spec, Agent: s.Ledger.Agent, Class: s.Ledger.Class.Name}
}

// Stamp moves Changed on if anything that concerns heal differs from before.
func (s *State) Stamp(before State, now time.Time) {
	newPods := s.Ledger.Agent != before.Ledger.Agent || marshal(s.Spec) != marshal(before.Spec)
	if !s.HasSpec() || !newPods && marshal(s.Accepted) == marshal(before.Accepted) {
		return
	}
	if s.Changed = now.UTC(); !s.Changed.After(before.Changed) {
		s.Changed = before.Changed.Add(time.Microsecond)
	}
	if newPods {
		s.Ledger.SpecChanged = s.Changed
	}
	if marshal(s.Pause) != marshal(before.Pause) {
		s.Ledger.PauseChanged = s.Changed
	}
}

// Encode is the data of the cluster's Accepted ConfigMap.
func (s *State) Encode() map[string]string {
	return map[string]string{names.KeyAccepted: marshal(s.Accepted), names.KeyLedger: marshal(s.Ledger)}
}

// marshal is for this package's plain data, which cannot fail to encode.
func marshal(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// Decode reads what Encode wrote.
func Decode(id names.Cluster, data map[string]string) (State, error) {
	s := State{ID: id}
	for key, into := range map[string]any{names.KeyAccepted: &s.Accepted, names.KeyLedger: &s.Ledger} {
		if err := json.Unmarshal([]byte(data[key]), into); err != nil {
			return State{}, fmt.Errorf("ConfigMap %s is damaged; delete it to have it written anew", id.Accepted())
		}
	}
	if s.Format != api.AcceptedFormat || s.Ledger.Format != LedgerFormat {
		return State{}, fmt.Errorf("ConfigMap %s was written by another version of pgkeel", id.Accepted())
	}
	s.Spec = s.Spec.WithDefaults()
	return s, nil
}
