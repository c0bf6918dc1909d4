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
	// declaredIn is the Git.Lineage in which this leader last saw the spec, or 0.
	declaredIn int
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
	// Agent is pinned, so that an upgrade changes nothing under a pause.
	Agent objects.Image `json:"agent"`
	Disks objects.Disks `json:"disks"`
	// Growth tells of the last automatic growth of each kind of volume.
	Growth map[string]string `json:"growth,omitempty"`
	// Replacing is set from before sync deletes the StatefulSet until the next one is seen.
	Replacing *Replacement `json:"replacing,omitempty"`
	// StandIns are the blank claims that were last made to give way to retained volumes, and Rebound is when.
	StandIns []types.UID `json:"standIns,omitempty"`
	Rebound  time.Time   `json:"rebound,omitzero"`
	Verifier Verifier    `json:"verifier,omitzero"`

	Refused       string `json:"refused,omitempty"`
	RefusedDigest string `json:"refusedDigest,omitempty"`
	Orphaned      bool   `json:"orphaned,omitempty"`
	// Doomed says that the spec was removed on purpose and asked to be destroyed then. Spared says why it is not.
	Doomed bool   `json:"doomed,omitempty"`
	Spared string `json:"spared,omitempty"`
	// Destroying is set once the cluster's end is decided. Nothing takes it back.
	Destroying *Destruction `json:"destroying,omitempty"`

	Flags []status.Flag `json:"flags,omitempty"`
	// Halted says that the spec and agent in force have had their pause for a broken rollout.
	Halted bool `json:"halted,omitempty"`
	// Annotated is the object on which the pause annotation was last seen.
	Annotated types.UID    `json:"annotated,omitempty"`
	Results   []api.Result `json:"results,omitempty"`
	// Token is never recalled from Git, where a rewind could bring back one that was spent.
	Token string `json:"token,omitempty"`
	// Watching says that the Operations which were there before this ledger have been set aside.
	Watching bool `json:"watching,omitempty"`

	// SpecChanged and PauseChanged are the values of Accepted.Changed that heal must have observed before
	// a spec counts as running, or a pause as holding.
	SpecChanged  time.Time `json:"specChanged,omitzero"`
	PauseChanged time.Time `json:"pauseChanged,omitzero"`
}

// Replacement is what a StatefulSet's successor needs to know of it.
type Replacement struct {
	UID      types.UID `json:"uid"`
	Replicas int32     `json:"replicas"`
	Since    time.Time `json:"since"`
	// Rebinding says that retained volumes are being claimed again, so that a bound claim is no sign that all are.
	Rebinding bool `json:"rebinding,omitempty"`
}

// HasSpec says whether a spec was ever accepted.
func (s *State) HasSpec() bool { return s.Format != 0 }

// Objects renders the spec in force.
func (s *State) Objects() objects.Cluster {
	return objects.Cluster{Cluster: s.ID, Spec: s.Spec, Agent: s.Ledger.Agent, Disks: s.Ledger.Disks}
}

// RollsOutOtherThan says whether the spec or the agent has changed.
func (s *State) RollsOutOtherThan(before State) bool {
	return s.Ledger.Agent != before.Ledger.Agent || marshal(s.Spec) != marshal(before.Spec)
}

// Stamp moves Changed on if anything that concerns heal differs from before.
func (s *State) Stamp(before State, now time.Time) {
	newPods := s.RollsOutOtherThan(before) || before.Ledger.Replacing != nil && s.Ledger.Replacing == nil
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
	damaged := fmt.Errorf("ConfigMap %s is damaged; delete it to have it written anew", id.Accepted())
	for key, into := range map[string]any{names.KeyAccepted: &s.Accepted, names.KeyLedger: &s.Ledger} {
		if err := json.Unmarshal([]byte(data[key]), into); err != nil {
			return State{}, damaged
		}
	}
	if s.Format != api.AcceptedFormat || s.Ledger.Format != LedgerFormat {
		return State{}, fmt.Errorf("ConfigMap %s was written by another version of pgkeel", id.Accepted())
	}
	if len(s.Ledger.Disks.Volumes) == 0 {
		return State{}, damaged
	}
	s.Spec = s.Spec.WithDefaults()
	return s, nil
}
