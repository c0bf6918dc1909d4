package api

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/names"
)

// The API group and its kinds.
const (
	Group        = "pgkeel.dev"
	Version      = "v1"
	GroupVersion = Group + "/" + Version

	KindCluster     = "PostgresCluster"
	ResourceCluster = "postgresclusters"
	KindOperation   = "Operation"
)

// PostgresCluster is a PostgreSQL primary with its standbys.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=pgc
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.serving"
// +kubebuilder:printcolumn:name="Primary",type=string,JSONPath=".status.primary"
// +kubebuilder:printcolumn:name="Paused",type=string,JSONPath=".status.paused"
// +kubebuilder:printcolumn:name="Backup",type=date,JSONPath=".status.archive.lastBackup"
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=".spec.postgres.image",priority=1
// +kubebuilder:printcolumn:name="Size",type=string,JSONPath=".spec.storage.size",priority=1
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=".status.revision",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=".status.message"
type PostgresCluster struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// ID names the cluster.
func (c *PostgresCluster) ID() names.Cluster {
	return names.Cluster{Namespace: c.Namespace, Name: c.Name}
}

// Digest is the same for two declarations that ask for the same.
func (c *PostgresCluster) Digest() string {
	content, _ := json.Marshal([]any{c.Spec.WithDefaults(), metav1.ObjectMeta{Labels: c.Labels, Annotations: c.Annotations}}) // plain data
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}

// The phases that sync reports where heal has nothing to look after.
const (
	Refused Phase = "Refused" // no spec was ever accepted
	Held    Phase = "Held"    // the spec is good, but no instance may start yet
	Gone    Phase = "Gone"    // it once held data, and pgkeel no longer runs it
	Unknown Phase = "Unknown" // sync cannot read it from Kubernetes, or heal has fallen silent

	Destroying Phase = "Destroying" // it is being deleted with its data, as was asked
	Destroyed  Phase = "Destroyed"  // nothing is left of it, and its name is free
)

// The conditions of a PostgresCluster.
const (
	// ConditionReady is true in phase Ready.
	ConditionReady = "Ready"
	// ConditionAccepted is true while the declared spec is the one in force.
	ConditionAccepted = "Accepted"
)

// Status is what pgkeel reports about a cluster.
type Status struct {
	// Phase sums up the cluster in a word.
	Phase Phase `json:"phase,omitempty"`
	// Message says what is going on or what is missing.
	Message string `json:"message,omitempty"`
	// Primary is the primary's pod.
	Primary string `json:"primary,omitempty"`
	// Serving is how many instances take clients, out of how many are wanted: "2/3".
	Serving string `json:"serving,omitempty"`
	// Revision is the commit that brought the spec in force.
	Revision string `json:"revision,omitempty"`
	// Paused is the scope of the pause in force.
	Paused Scope `json:"paused,omitempty"`
	// Warnings say what needs a person before it becomes a problem.
	Warnings []string `json:"warnings,omitempty"`
	// Waiting says what waits for a maintenance window, and until when.
	Waiting string `json:"waiting,omitempty"`
	// Archive is what the bucket holds.
	Archive *Archive `json:"archive,omitempty"`
	// Verification is the last check of a backup.
	Verification *Verification `json:"verification,omitempty"`
	// Instances are the pods.
	Instances []Instance `json:"instances,omitempty"`
	// ObservedGeneration is the generation of this object that the status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready and Accepted.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
