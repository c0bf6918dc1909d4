package record

import (
	"time"

	"github.com/pgkeel/pgkeel/policy/bucket"
)

// Job is long work that one member does beside its part in the protocol. No failover waits for it, and there is
// one at a time.
type Job struct {
	// ID is unique. Data that the job stages begins the lineage of that name.
	ID     string  `json:"id"`
	Kind   JobKind `json:"kind"`
	Member Member  `json:"member"`
	// Request is the Operation that asked for it, or for the cutover that ends an import.
	Request string        `json:"request,omitempty"`
	Target  bucket.Target `json:"target,omitzero"`
}

// JobKind is what a Job does.
type JobKind string

// The kinds of job.
const (
	Backup JobKind = "backup"
	// Found stages a new cluster's data: from its own earlier life if the bucket holds one, or else from its origin.
	Found JobKind = "found"
	// Restore stages an earlier state of the cluster.
	Restore JobKind = "restore"
)

// Doing says whether a job of that kind is in progress.
func (r Record) Doing(kind JobKind) bool { return r.Job != nil && r.Job.Kind == kind }

// WithJob is the next record, with that job in place of any other.
func (r Record) WithJob(job *Job) Record {
	r = r.Next()
	r.Format, r.Job = Format, job
	return r
}

// Attempt is how the latest job ended that nobody asked for, and that is tried again if it fails.
type Attempt struct {
	Ended time.Time `json:"ended"`
	// Failures counts those in a row, and Why is the cause of the last.
	Failures int    `json:"failures,omitempty"`
	Why      string `json:"why,omitempty"`
}

// Lineage is the data that the cluster runs on. The zero Lineage comes from initdb; every restore or import begins another.
type Lineage struct {
	ID string `json:"id,omitempty"`
	// Term is the first in which it ran. Terms go on growing from one lineage to the next.
	Term  Term      `json:"term,omitempty"`
	Began time.Time `json:"began,omitzero"`
	// Root is the ID that the cluster was founded with. A copy made from its backups has the same system identifier,
	// but another Root.
	Root string `json:"root,omitempty"`
	// Predecessor is the primary that a restore in place deposed. It archives what is left of the life before.
	Predecessor MemberID `json:"predecessor,omitempty"`
	Descent
}

// Descent is the life of the same cluster that a lineage was restored from, and where it left that one.
type Descent struct {
	Parent bucket.Life `json:"parent,omitzero"`
	Fork   Position    `json:"fork,omitzero"`
}

// Life is the cluster's folder in the archive.
func (r Record) Life() bucket.Life { return bucket.Life{SystemID: r.SystemID, Lineage: r.Lineage.ID} }

// Kin says whether both records descend from one founding, so that their versions can be compared.
func (r Record) Kin(other Record) bool {
	return r.SystemID == other.SystemID && r.Lineage.Root == other.Lineage.Root
}
