package api

import (
	"encoding/json"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/origin"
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
	// WhenRemoved says what becomes of the cluster once a commit removes its spec. The default is orphan.
	// +kubebuilder:validation:Enum=orphan;destroy
	WhenRemoved Fate `json:"whenRemoved,omitempty"`

	// Backup turns on WAL archiving and base backups.
	Backup *Backup `json:"backup,omitempty"`

	origin.Origin   `json:",inline"`
	inside.Contents `json:",inline"`

	// TLS is a server certificate of your own, in place of pgkeel's.
	TLS *TLS `json:"tls,omitempty"`
	// Services are further Services, by their names.
	Services map[string]Service `json:"services,omitempty"`
	// NetworkPolicy, if present, closes the pods to all but pgkeel and the clients that it names.
	NetworkPolicy *NetworkPolicy `json:"networkPolicy,omitempty"`
	// Pooler runs PgBouncer in front of the primary.
	Pooler *Pooler `json:"pooler,omitempty"`
	// SecretLabels are further labels of the connection Secrets.
	SecretLabels map[string]string `json:"secretLabels,omitempty"`
	// SecretAnnotations are those of the connection Secrets.
	SecretAnnotations map[string]string `json:"secretAnnotations,omitempty"`

	// ServiceAccountName is that of the pods, for a cloud identity. They get no Kubernetes token.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// NodeSelector holds the labels that an instance's node must have.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations are those of the pods, by a name of your choice.
	Tolerations map[string]corev1.Toleration `json:"tolerations,omitempty"`
	// Affinity is that of a pod. It adds to pgkeel's preference for separate nodes and zones.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// PriorityClassName is that of the pods.
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// ImagePullSecrets names the Secrets to pull images with, each set to true.
	ImagePullSecrets map[string]bool `json:"imagePullSecrets,omitempty"`
	// Env holds further environment variables of PostgreSQL, by name.
	Env map[string]Variable `json:"env,omitempty"`
	// Labels are further labels of the pods.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are those of the pods.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Fate is what becomes of a cluster without a spec.
type Fate string

// The fates of a cluster.
const (
	FateOrphan  Fate = "orphan"  // it keeps running
	FateDestroy Fate = "destroy" // it is deleted with its data
)

// Variable is the value of an environment variable, or where to find it.
type Variable struct {
	// Value is taken as it is written.
	Value string `json:"value,omitempty"`
	// Secret names a Secret in the cluster's namespace that holds the value.
	Secret string `json:"secret,omitempty"`
	// ConfigMap names a ConfigMap in the cluster's namespace that holds the value.
	ConfigMap string `json:"configMap,omitempty"`
	// Key is the value's key in the Secret or ConfigMap.
	Key string `json:"key,omitempty"`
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
	// Preload names the libraries to load at start, each set to true. They load in the order of their names.
	Preload map[string]bool `json:"preload,omitempty"`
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
	// MaxSize lets pgkeel grow the volumes up to this capacity before they fill.
	MaxSize *resource.Quantity `json:"maxSize,omitempty"`
	// Class names the StorageClass to use or to copy. Without it and a provisioner, the default class serves.
	Class string `json:"class,omitempty"`
	// Provisioner, with Parameters, defines a StorageClass in place of Class.
	Provisioner string `json:"provisioner,omitempty"`
	// Parameters are handed to Provisioner.
	Parameters map[string]string `json:"parameters,omitempty"`
	// WAL gives each instance a second volume, for its write-ahead log.
	WAL *WAL `json:"wal,omitempty"`
}

// WAL describes each instance's volume for the write-ahead log.
type WAL struct {
	// Size is the capacity of each volume.
	Size resource.Quantity `json:"size"`
	// MaxSize lets pgkeel grow the volumes up to this capacity before they fill.
	MaxSize *resource.Quantity `json:"maxSize,omitempty"`
	// Class names the StorageClass to use or to copy. The default is that of the data.
	Class string `json:"class,omitempty"`
}

// Volumes describes each volume of an instance by itself, under names.DataVolume and names.WALVolume.
func (s Storage) Volumes() map[string]Storage {
	data := s
	data.WAL = nil
	volumes := map[string]Storage{names.DataVolume: data}
	if s.WAL != nil {
		wal := data
		if s.WAL.Class != "" {
			wal = Storage{Class: s.WAL.Class}
		}
		wal.Size, wal.MaxSize = s.WAL.Size, s.WAL.MaxSize
		volumes[names.WALVolume] = wal
	}
	return volumes
}

// SameClass says whether both ask for their StorageClass in the same words.
func (s Storage) SameClass(other Storage) bool {
	return s.Class == other.Class && s.Provisioner == other.Provisioner && maps.Equal(s.Parameters, other.Parameters)
}
