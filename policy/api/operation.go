package api

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/names"
)

// Operation asks for something to be done once. It lives in Git only, and is no kind of Kubernetes.
type Operation struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	Metadata   OperationMeta `json:"metadata"`
	Spec       OperationSpec `json:"spec"`
}

// OperationMeta names an Operation.
type OperationMeta struct {
	Name string `json:"name"`
	// Namespace is that of the cluster.
	Namespace string `json:"namespace"`
}

// OperationSpec says what is to be done.
type OperationSpec struct {
	// Cluster is the cluster's name.
	Cluster string `json:"cluster"`
	Action  Action `json:"action"`
	// Instance is the pod to restart, to rebuild or to make the primary. Only a rebuild needs one.
	Instance string `json:"instance,omitempty"`
	// PoweredOff are the pods that a promote goes on without. Their machines must be off.
	PoweredOff []string `json:"poweredOff,omitempty"`
	// Target is the point that a restore goes back to.
	Target bucket.Target `json:"target,omitzero"`
	// Token is the one in the cluster's status file, for restore, promote and destroy.
	Token string `json:"token,omitempty"`
	// Expires is the time after which the Operation no longer starts.
	Expires time.Time `json:"expires"`
}

// Cluster is the cluster to act on.
func (o Operation) Cluster() names.Cluster {
	return names.Cluster{Namespace: o.Metadata.Namespace, Name: o.Spec.Cluster}
}

// Request is the Operation as heal gets it. Its ID rests on meaning alone, so that moving, reformatting or
// restoring the file asks for nothing new.
func (o Operation) Request() Request {
	s := o.Spec
	off := slices.Compact(slices.Sorted(slices.Values(s.PoweredOff)))
	meaning := fmt.Appendln(nil, o.Cluster(), o.Metadata.Name, s.Action, s.Instance, s.Expires.Unix(), off, s.Token)
	if s.Target.Time = s.Target.Time.UTC(); s.Action == Restore {
		meaning = fmt.Appendln(meaning, s.Target)
	}
	sum := sha256.Sum256(meaning)
	return Request{
		ID:         hex.EncodeToString(sum[:8]),
		Name:       o.Metadata.Name,
		Action:     s.Action,
		Instance:   s.Instance,
		Expires:    s.Expires.UTC(),
		PoweredOff: off,
		Target:     s.Target,
		Token:      s.Token,
	}
}
