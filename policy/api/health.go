package api

import "time"

// HealthFormat is the version of Health as it is stored.
const HealthFormat = 1

// Health is what heal knows of a cluster. It holds no gauges, so it changes only when something happens.
type Health struct {
	Format int `json:"format"`
	// Observed is the Accepted.Changed that this answers.
	Observed time.Time `json:"observed,omitzero"`
	Phase    Phase     `json:"phase"`
	// Message says what is going on or what is missing. It is empty when the phase is Ready.
	Message  string `json:"message,omitempty"`
	SystemID string `json:"systemID,omitempty"`
	Term     uint32 `json:"term,omitempty"`
	// Primary is the primary's pod.
	Primary string `json:"primary,omitempty"`
	// Copies is how many instances hold each acknowledged commit.
	Copies    int        `json:"copies,omitempty"`
	Instances []Instance `json:"instances,omitempty"`
	// Archive is what the bucket holds, while the spec has a backup.
	Archive *Archive `json:"archive,omitempty"`
	// Warnings say what needs a person before it becomes a problem, and Waiting what waits for a maintenance window.
	Warnings []string `json:"warnings,omitempty"`
	Waiting  string   `json:"waiting,omitempty"`
	// Halted says why heal has stopped rolling out the spec of Observed: it broke an instance.
	Halted string `json:"halted,omitempty"`
	// Foreign says, by pod, when its volume was last found to hold other data. It outlasts the pod, so that sync
	// keeps that volume however late it looks.
	Foreign map[string]time.Time `json:"foreign,omitempty"`
	// Results are those of Requests, kept until each expires.
	Results []Result `json:"results,omitempty"`
	// Journal is the latest events, oldest first.
	Journal []Event `json:"journal,omitempty"`
}

// Phase sums up a cluster in a word.
type Phase string

// The phases of a cluster.
const (
	Creating    Phase = "Creating"    // it has not served yet
	Ready       Phase = "Ready"       // every instance serves, as the spec says
	Updating    Phase = "Updating"    // it serves, and a planned change is under way
	Degraded    Phase = "Degraded"    // it commits, but an instance is missing or behind
	Unavailable Phase = "Unavailable" // it cannot commit
	Hibernated  Phase = "Hibernated"  // the spec asks for no instances
)

// Instance is one pod.
type Instance struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
	// Role is "primary" or "standby" while the instance takes clients, and empty otherwise.
	Role string `json:"role,omitempty"`
	// Voter says that the instance counts towards commits and failovers.
	Voter bool `json:"voter,omitempty"`
	// Problem says why the instance takes no clients.
	Problem string `json:"problem,omitempty"`
	// Progress is how far a clone has come, in steps of ten percent.
	Progress int `json:"progress,omitempty"`
	// Foreign says that its volume holds data that is not this cluster's.
	Foreign bool `json:"foreign,omitempty"`
	// Blank says that its agent has found no data on its volume.
	Blank bool `json:"blank,omitempty"`
	// Repaired is when its data last came by a rewind or a clone.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +optional
	Repaired time.Time `json:"repaired,omitzero"`
	// Volumes are its disks, by names.DataVolume and names.WALVolume, while its agent is heard.
	Volumes map[string]Volume `json:"volumes,omitempty"`
}

// Volume is one disk as its agent measures it, coarsely enough to change seldom.
type Volume struct {
	// Size is that of the file system, in bytes.
	Size int64 `json:"size"`
	// Used is the percentage in use, rounded up to a multiple of five.
	Used int `json:"used"`
	// Fsync is the 99th percentile of its recent fsyncs, such as "2ms". Every commit waits for one.
	Fsync string `json:"fsync,omitempty"`
}

// NearlyFull is the Volume.Used above which heal warns, and sync grows a claim that may grow.
const NearlyFull = 80

// Result is how a Request ended.
type Result struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Succeeded bool      `json:"succeeded"`
	Message   string    `json:"message"`
	Expires   time.Time `json:"expires"`
}

// Event is one line of a cluster's timeline.
type Event struct {
	// Time is later in each event than in the one before, so it also marks how far a reader has come.
	Time time.Time `json:"time"`
	// Reason is one word in the style of Kubernetes Events, such as "Failover".
	Reason string `json:"reason"`
	// Text is a commit subject without the cluster's name: "failover shop-0 -> shop-2, no heartbeat from node n1, 1.7 s".
	Text string `json:"text"`
	// Detail is the commit's body, if any.
	Detail string `json:"detail,omitempty"`
	// Took is how long a change of primary held commits up.
	Took time.Duration `json:"took,omitempty"`
}
