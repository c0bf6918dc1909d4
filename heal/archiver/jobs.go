package archiver

import (
	"fmt"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// Slot is the replication slot that holds WAL until it is archived.
const Slot = "pgkeel_archive"

// Source is a primary's data directory, and the life that it is living.
type Source struct {
	Data string      `json:"data"`
	Life bucket.Life `json:"life"`
	// Parent and Began go into the life's manifest, if the bucket has none yet. Began is by default now.
	Parent *Parent   `json:"parent,omitempty"`
	Began  time.Time `json:"began,omitzero"`
}

// Feed says how far a primary's WAL may be archived.
type Feed struct {
	History record.History `json:"history"`
	// Safe is what the commit quorum holds, and the primary has flushed.
	Safe record.LSN `json:"safe"`
	// At is a moment before Safe was read. On an idle server it is what moves the window's end.
	At time.Time `json:"at"`
}

// Status is how far shipping has come.
type Status struct {
	// Archived is the position before which pg_wal is no longer needed. It is zero until the bucket has answered.
	Archived record.LSN `json:"archived"`
	// Until is the time up to which every commit is in the archive.
	Until time.Time `json:"until,omitzero"`
	// Failing says why WAL is not reaching the bucket.
	Failing string `json:"failing,omitempty"`
	// Hole says that WAL was lost before it was archived, and that no base backup has been taken since.
	Hole bool `json:"hole,omitempty"`
}

// BackupJob asks for a base backup of the local server.
type BackupJob struct {
	Life bucket.Life `json:"life"`
	// Socket is the directory of the server's socket.
	Socket string `json:"socket"`
	Port   int    `json:"port"`
}

// RestoreJob asks for a data directory.
type RestoreJob struct {
	Target bucket.Target `json:"target,omitzero"`
	// Data and, if pg_wal is to be elsewhere, WALDir must be absent or empty. After a failure they hold a ruin.
	Data   string `json:"data"`
	WALDir string `json:"walDir,omitempty"`
	// Standby asks for a standby of a primary with that history, which has replayed the whole archive of Target.Life.
	// Without it the result is promoted, and has Slot.
	Standby *record.History `json:"standby,omitempty"`
	// Timeline is the least number that the promoted server's timeline may have.
	Timeline record.Term `json:"timeline,omitempty"`
	// Parameters are the user's. Only those that recovery depends on are used.
	Parameters map[string]string `json:"parameters,omitempty"`
	// Plain asks for a data directory that runs without pgkeel: with a configuration in it, and no slot.
	Plain bool `json:"plain,omitempty"`
	// NoWait refuses a target that the archive has not reached, although a running primary may be about to ship it.
	NoWait bool `json:"noWait,omitempty"`
}

// Restored describes a restored data directory, which was stopped cleanly and is durable.
type Restored struct {
	SystemID string `json:"systemID"`
	// History is that of the directory. Unless it is a standby's, it ends in the new timeline.
	History record.History `json:"history"`
	// Parent is the life that was restored, and where replay ended.
	Parent Parent `json:"parent"`
	Backup Backup `json:"backup"`
	// LastCommit is the time of the last commit that was replayed, if any was.
	LastCommit time.Time `json:"lastCommit,omitzero"`
}

// Phase is a part of a backup or a restore.
type Phase string

// A backup is Copying, then Awaiting its WAL. A restore may be Awaiting its target, is Copying, then Replaying.
const (
	Copying   Phase = "copying"
	Awaiting  Phase = "waiting for WAL to be archived"
	Replaying Phase = "replaying WAL"
)

// Progress is how far a backup or a restore has come. While it is Awaiting, a switch of segments on the primary
// hurries it.
type Progress struct {
	Phase   Phase `json:"phase"`
	Percent int   `json:"percent"`
	// Needs is the position that an Awaiting backup needs in the archive.
	Needs record.LSN `json:"needs,omitempty"`
}

func (p Progress) String() string {
	if p.Phase == Awaiting {
		return string(p.Phase)
	}
	return fmt.Sprintf("%s, %d%%", p.Phase, p.Percent)
}

// Kind sorts the failures that trying again does not cure. Test for one with errors.Is.
type Kind string

func (k Kind) Error() string { return string(k) }

const (
	// ErrRefused says that no backup leads to the target. Nothing was fetched or written.
	ErrRefused Kind = "refused"
	// ErrDamaged says that a file in the archive is missing, damaged, encrypted for another key, or unsafe to replay.
	ErrDamaged Kind = "damaged"
)

// Failure is an error as it crosses from the program to its caller. It holds no secret.
type Failure struct {
	Kind    Kind   `json:"kind,omitempty"`
	Message string `json:"message"`
}

// Errorf makes a Failure of that kind.
func (k Kind) Errorf(format string, args ...any) error {
	return &Failure{Kind: k, Message: fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string { return f.Message }

// Is makes errors.Is see the kind.
func (f *Failure) Is(target error) bool { return target == f.Kind }
