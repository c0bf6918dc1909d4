package api

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Spec is what people declare about a cluster.
type Spec struct {
	// Instances is the number of PostgreSQL servers: one primary, the rest standbys.
	Instances *int32 `json:"instances,omitempty"`
	// Postgres chooses and configures the server.
	Postgres Postgres `json:"postgres"`
	// Storage describes each instance's volume.
	Storage Storage `json:"storage"`
	// Resources are the requests and limits of each instance.
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// FailureTimeout is how long the primary may be silent before its standbys report it lost.
	FailureTimeout *metav1.Duration `json:"failureTimeout,omitempty"`
	// RebuildAfter is how long a standby may be gone before it is rebuilt on a new volume.
	RebuildAfter *metav1.Duration `json:"rebuildAfter,omitempty"`
}

// Postgres chooses and configures the server.
type Postgres struct {
	// Image is a stock PostgreSQL image, version 14 to 18.
	Image string `json:"image"`
	// Parameters are PostgreSQL settings by name.
	Parameters map[string]Value `json:"parameters,omitempty"`
}

// Value is a PostgreSQL setting, as text.
type Value string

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
