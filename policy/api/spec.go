package api

import (
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The defaults of a Spec.
const (
	DefaultInstances      = 3
	DefaultFailureTimeout = 1500 * time.Millisecond
	DefaultRebuildAfter   = 5 * time.Minute
)

// Spec is what people declare about a cluster.
type Spec struct {
	// Instances is the number of PostgreSQL servers: one primary, the rest standbys.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9
	Instances *int32 `json:"instances,omitempty"`
	// Postgres chooses and configures the server.
	Postgres Postgres `json:"postgres"`
	// Storage describes each instance's volume.
	Storage Storage `json:"storage"`
	// Resources are the requests and limits of each instance.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// FailureTimeout is how long the primary may be silent before its standbys report it lost.
	FailureTimeout *metav1.Duration `json:"failureTimeout,omitempty"`
	// RebuildAfter is how long a standby may be gone before it is rebuilt on a new volume.
	RebuildAfter *metav1.Duration `json:"rebuildAfter,omitempty"`
	// Maintenance holds, by name, the windows in which a change may restart instances. With none, it may at any time.
	Maintenance map[string]Window `json:"maintenance,omitempty"`
}

// Window is a stretch of time that recurs.
type Window struct {
	// Schedule is when it opens: the five fields of cron, minutes first.
	Schedule string `json:"schedule"`
	// TimeZone is a name such as Europe/Berlin. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// Length is how long it stays open.
	Length metav1.Duration `json:"length"`
}

// WithDefaults fills in what the spec leaves out.
func (s Spec) WithDefaults() Spec {
	if s.Instances == nil {
		s.Instances = new(int32(DefaultInstances))
	}
	if s.FailureTimeout == nil {
		s.FailureTimeout = &metav1.Duration{Duration: DefaultFailureTimeout}
	}
	if s.RebuildAfter == nil {
		s.RebuildAfter = &metav1.Duration{Duration: DefaultRebuildAfter}
	}
	return s
}

// Postgres chooses and configures the server.
type Postgres struct {
	// Image is a stock PostgreSQL image, version 14 to 18.
	Image string `json:"image"`
	// Parameters are PostgreSQL settings by name.
	Parameters map[string]Value `json:"parameters,omitempty"`
	// HBA holds lines of pg_hba.conf by name. They apply in the order of their names, after pgkeel's own and
	// before the rule that admits any client with TLS and a password.
	HBA map[string]string `json:"hba,omitempty"`
}

// Value is a PostgreSQL setting, as text. It may be written as a number or a boolean too.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type Value string

// UnmarshalJSON spells booleans as on and off, because kubectl turns those two words into booleans
// and settings such as huge_pages are documented to take only the words.
func (v *Value) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(v))
	case 't':
		*v = "on"
	case 'f':
		*v = "off"
	case 'n', '[', '{':
		return errors.New("a setting is text, a number or a boolean")
	default:
		*v = Value(data)
	}
	return nil
}

// Storage describes each instance's volume.
type Storage struct {
	// Size is the capacity of each volume.
	Size resource.Quantity `json:"size"`
	// Class names the StorageClass to use or to copy. Without it and a provisioner, the default class serves.
	Class string `json:"class,omitempty"`
	// Provisioner, with Parameters, defines a StorageClass in place of Class.
	Provisioner string `json:"provisioner,omitempty"`
	// Parameters are handed to Provisioner.
	Parameters map[string]string `json:"parameters,omitempty"`
}
