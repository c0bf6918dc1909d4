package member

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/inside"
	"github.com/pgkeel/pgkeel/policy/origin"
)

// Settings is the part of the accepted spec that an agent needs.
type Settings struct {
	// Changed orders the settings that different controllers send.
	Changed        time.Time     `json:"changed"`
	Instances      int           `json:"instances"`
	FailureTimeout time.Duration `json:"failureTimeout"`
	Tuning
	// Paused keeps the agent from replacing data that it has.
	Paused bool `json:"paused,omitempty"`

	Contents inside.Contents `json:"contents,omitzero"`
	Backup   *Backup         `json:"backup,omitempty"`
	// Founding is sent until the cluster has data.
	Founding Founding `json:"founding,omitzero"`
}

// Backup is where the archive is, and how far back it must reach.
type Backup struct {
	Store bucket.Store `json:"store"`
	Keep  bucket.Keep  `json:"keep"`
}

// Founding is what decides where a cluster's first data comes from.
type Founding struct {
	origin.Origin
	// Obstacle says why only an earlier life in the bucket will do, and SystemID which one, if that is known.
	Obstacle string `json:"obstacle,omitempty"`
	SystemID string `json:"systemID,omitempty"`
	// Destroyed are the system identifiers that do not count as earlier lives.
	Destroyed []string `json:"destroyed,omitempty"`
}

// Tuning is what the user sets in PostgreSQL.
type Tuning struct {
	// Parameters has its names in lower case.
	Parameters map[string]string `json:"parameters,omitempty"`
	HBA        []string          `json:"hba,omitempty"`
}

// Equal says whether the two configure the same.
func (t Tuning) Equal(other Tuning) bool {
	return maps.Equal(t.Parameters, other.Parameters) && slices.Equal(t.HBA, other.HBA)
}

// firstTimeout serves an agent that has had no settings yet.
const firstTimeout = 1500 * time.Millisecond

// HangFactor is how many failure timeouts PostgreSQL or a disk may take to answer. Load slows them far more than
// it does a heartbeat.
const HangFactor = 5

// Timeout is how long another agent or a controller may be silent.
func (s Settings) Timeout() time.Duration { return cmp.Or(s.FailureTimeout, firstTimeout) }

// HangTimeout is how long PostgreSQL or a disk may take to answer.
func (s Settings) HangTimeout() time.Duration { return HangFactor * s.Timeout() }

// untuned says that there are offered settings which have been neither taken nor refused.
func (s *Self) untuned() bool {
	offered := s.OfferedSettings
	return !offered.Changed.Equal(s.Settings.Changed) || offered.Paused != s.Settings.Paused ||
		s.Refusal == "" && !offered.Equal(s.Settings.Tuning)
}

// Tuning is what PostgreSQL is to run with.
func (s *Self) Tuning() Tuning {
	if s.Local.Unstartable != "" {
		return *s.Proven
	}
	return s.Settings.Tuning
}

// FailedToStart notes that PostgreSQL exited before it took connections, and not over its data. The next attempt
// falls back on the tuning that last worked, so that a bad parameter cannot keep a database down. If that fails
// too, the tuning was not the cause.
func (s *Self) FailedToStart(why string) {
	if s.Local.Unstartable != "" || s.Proven == nil || s.Proven.Equal(s.Settings.Tuning) || s.Disk != "" {
		s.Local.Unstartable = ""
		return
	}
	s.Local.Unstartable = "PostgreSQL does not start: " + cmp.Or(why, "it was killed, probably for lack of memory")
}
