package api

import corev1 "k8s.io/api/core/v1"

// TLS is a server certificate of your own.
type TLS struct {
	// Secret names a Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it.
	Secret string `json:"secret"`
}

// Reach is the instances that a Service leads to.
type Reach string

// The reaches, named after the Services that every cluster has.
const (
	ReachPrimary  Reach = "rw"
	ReachStandbys Reach = "ro"
	ReachAll      Reach = "r"
	ReachPooler   Reach = "pooler"
)

// Service is a further way to a cluster.
type Service struct {
	// To is rw, ro, r or pooler. The default is rw.
	// +kubebuilder:validation:Enum=rw;ro;r;pooler
	To Reach `json:"to,omitempty"`
	// Type is ClusterIP unless given. ExternalName makes it a second name in DNS for the cluster's own Service.
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer;ExternalName
	Type corev1.ServiceType `json:"type,omitempty"`
	// Hosts are further DNS names by which clients reach it, each set to true. The certificate carries them.
	Hosts map[string]bool `json:"hosts,omitempty"`
	// SourceRanges are the CIDRs that a LoadBalancer admits, each set to true.
	SourceRanges map[string]bool `json:"sourceRanges,omitempty"`
	// Labels are the Service's.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are the Service's.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NetworkPolicy closes a cluster's pods to all but pgkeel and the clients that it names.
type NetworkPolicy struct {
	// Clients may reach PostgreSQL, by a name of your choice. With none, every pod of the namespace may.
	Clients map[string]Peer `json:"clients,omitempty"`
}

// Peer is some pods, or a range of addresses.
type Peer struct {
	// Namespace is that of the pods. The default is the cluster's.
	Namespace string `json:"namespace,omitempty"`
	// Labels are those that the pods must have.
	Labels map[string]string `json:"labels,omitempty"`
	// CIDR is a range of addresses, in place of pods.
	CIDR string `json:"cidr,omitempty"`
}

// Pooler runs PgBouncer in front of the primary, behind the Service <cluster>-pooler.
type Pooler struct {
	// Image has pgbouncer on its PATH.
	Image string `json:"image"`
	// Instances is the number of PgBouncer pods. The default is 2.
	Instances *int32 `json:"instances,omitempty"`
	// Mode is transaction unless given. In session mode a switchover cannot be hidden from clients.
	// +kubebuilder:validation:Enum=transaction;session
	Mode string `json:"mode,omitempty"`
	// Parameters are PgBouncer's settings by name.
	Parameters map[string]Value `json:"parameters,omitempty"`
	// Resources are the requests and limits of each pod.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// NodeSelector holds the labels that a pod's node must have.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations are those of the pods, by a name of your choice.
	Tolerations map[string]corev1.Toleration `json:"tolerations,omitempty"`
	// Labels are further labels of the pods.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are those of the pods.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// DefaultPoolers is the number of PgBouncer pods unless the spec gives one.
const DefaultPoolers = 2
