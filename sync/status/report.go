// Package status owns the status branch: its files, and the commits that lead from what they say to what is.
// Commits are derived from that difference, so a restart or a lost race repeats nothing. It does no I/O.
package status

import (
	"path"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/names"
	"github.com/pgkeel/pgkeel/policy/pause"
)

// Format is the version of the branch's files.
const Format = 1

const (
	clustersDir  = "clusters"
	readmeFile   = "README.md"
	problemsFile = "problems.yaml"
)

// File is where a cluster's Report lies.
func File(id names.Cluster) string { return path.Join(clustersDir, id.Namespace, id.Name+".yaml") }

// Report is a cluster's file.
type Report struct {
	Format  int       `json:"format"`
	Phase   api.Phase `json:"phase"`
	Message string    `json:"message,omitempty"`
	Primary string    `json:"primary,omitempty"`
	// Revision is the commit that brought the spec in force, or Generation that of the object that did.
	Revision   string `json:"revision,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	// Digest is the api.PostgresCluster.Digest of the spec in force.
	Digest string `json:"digest,omitempty"`
	// Refused says why the declared spec is not the one in force. RefusedDigest is that spec's, if it is well formed.
	Refused       string `json:"refused,omitempty"`
	RefusedDigest string `json:"refusedDigest,omitempty"`
	// Failing says why the spec in force cannot be applied.
	Failing string `json:"failing,omitempty"`
	// Orphaned says that nothing declares the cluster any more.
	Orphaned bool `json:"orphaned,omitempty"`
	// Spared says why an orphan that asked to be destroyed was not.
	Spared string `json:"spared,omitempty"`
	// Warnings say what needs a person before it becomes a problem, and Waiting what waits for a maintenance window.
	Warnings []string `json:"warnings,omitempty"`
	Waiting  string   `json:"waiting,omitempty"`
	// Growth tells of the last time that pgkeel grew each kind of volume by itself.
	Growth map[string]string `json:"growth,omitempty"`
	// Rebound is when pgkeel last found every claim replaced by a blank one, and went back to the retained volumes.
	Rebound time.Time  `json:"rebound,omitzero"`
	Paused  *api.Pause `json:"paused,omitempty"`
	Flags   []Flag     `json:"flags,omitempty"`
	// LongPaused is since when the cluster has been paused, once that is for so long that it may have been forgotten.
	LongPaused time.Time `json:"longPaused,omitzero"`
	// Token is what an Operation that can lose data must quote. It is good for one.
	Token string `json:"token,omitempty"`
	// SystemID is the proof of an earlier life that outlives Kubernetes.
	SystemID string `json:"systemID,omitempty"`
	// Destroyed are the system identifiers of the lives that were ended on purpose. Their backups bring nothing back.
	Destroyed []string       `json:"destroyed,omitempty"`
	Term      uint32         `json:"term,omitempty"`
	Copies    int            `json:"copies,omitempty"`
	Serving   string         `json:"serving,omitempty"`
	Instances []api.Instance `json:"instances,omitempty"`
	// Archive is what the bucket holds, and Verification the last check of a backup in it.
	Archive      *api.Archive      `json:"archive,omitempty"`
	Verification *api.Verification `json:"verification,omitempty"`
	// Operations are the results that keep each Operation from running again.
	Operations []api.Result `json:"operations,omitempty"`
	// LastEvent is how far heal's journal has been committed.
	LastEvent time.Time `json:"lastEvent,omitzero"`
	Updated   time.Time `json:"updated,omitzero"`
}

// Ended is the system identifiers in order and once each, but for the living one. A cluster that is restored or
// imported twice from the same source has the identifier of a life that was destroyed.
func Ended(destroyed []string, living string) []string {
	ended := slices.Compact(slices.Sorted(slices.Values(destroyed)))
	if ended = slices.DeleteFunc(ended, func(id string) bool { return id == living || id == "" }); len(ended) == 0 {
		return nil
	}
	return ended
}

// Unprotected says that WAL is not reaching the bucket, or that the last check of a backup failed.
func (r Report) Unprotected() bool {
	return r.Archive != nil && r.Archive.Failing != "" || r.Verification != nil && !r.Verification.Succeeded
}

// LastBackup is zero for none.
func (r Report) LastBackup() time.Time {
	if r.Archive == nil {
		return time.Time{}
	}
	return r.Archive.LastBackup
}

// Place is where a pause was asked for.
type Place string

// The places of a pause.
const (
	SourceBranch Place = "source branch"
	StatusBranch Place = "status branch"
	Annotation   Place = "annotation"
	Rollout      Place = "rollout" // pgkeel's own, after a change broke an instance
)

// Flag is one request for a pause, as it is remembered.
type Flag struct {
	Place Place `json:"place"`
	// Fleet tells pause/all.yaml from the cluster's own flag.
	Fleet bool `json:"fleet,omitempty"`
	api.Pause
	// Since tells this pause from an earlier one in the same place.
	Since time.Time `json:"since"`
}

// Target is what the flag's file is named after.
func (f Flag) Target(id names.Cluster) names.Cluster {
	if f.Fleet {
		return pause.Everything
	}
	return id
}

func (f Flag) is(other Flag) bool {
	return f.Place == other.Place && f.Fleet == other.Fleet && f.Since.Equal(other.Since)
}

// file is what pgkeel commits for the flag.
func (f Flag) file() []byte {
	return append([]byte("# Delete this file to resume.\n"), encode(f.Pause)...)
}

func (r Report) lists(flag Flag) bool { return slices.ContainsFunc(r.Flags, flag.is) }

// own says that the flag lives in Kubernetes, and that its file is only a mirror.
func (f Flag) own() bool { return f.Place == Annotation || f.Place == Rollout }

// mirrored is the flag that the cluster's flag file stands for. Of two, the annotation is listed first.
func (r Report) mirrored() (Flag, bool) {
	if i := slices.IndexFunc(r.Flags, Flag.own); i >= 0 {
		return r.Flags[i], true
	}
	return Flag{}, false
}

// encode is for this package's plain data, which cannot fail to encode.
func encode(value any) []byte {
	data, err := yaml.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
