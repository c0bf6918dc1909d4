package member

import (
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// Edition says what an agent can do. One that reports none takes no jobs and keeps no roles or databases.
const Edition = 1

// Work is how far a member has come with the record's job.
type Work struct {
	Job string `json:"job"`
	// Note says what it does or waits for. It changes seldom.
	Note string `json:"note,omitempty"`
	// Awaits says that it needs the latest WAL in the archive, for which the primary closes its segment early.
	Awaits bool `json:"awaits,omitempty"`
	// Done says that the job is over, Failure why it failed, and Seed what it has staged, if anything.
	Done    bool   `json:"done,omitempty"`
	Failure string `json:"failure,omitempty"`
	Seed    Seed   `json:"seed,omitzero"`
}

// Seed is a cleanly stopped data directory that waits beside the member's own.
type Seed struct {
	SystemID string      `json:"systemID"`
	Timeline record.Term `json:"timeline"`
	record.Descent
}

// Aside is the data of the lineage before, which is kept for a while beside the new.
type Aside struct {
	Life  bucket.Life `json:"life"`
	Since time.Time   `json:"since"`
}

// Archive is what a primary knows of the cluster's life in the bucket.
type Archive struct {
	// Shipped is the end of the WAL that no member needs to keep for the archive.
	Shipped record.LSN `json:"shipped,omitempty"`
	// Backlog is the bytes of finished segments that wait.
	Backlog int64 `json:"backlog,omitempty"`
	// Failing says why they do, once that has lasted.
	Failing string `json:"failing,omitempty"`

	// Surveyed says that the rest is known, from after the backup that ended at AsOf.
	Surveyed bool      `json:"surveyed,omitempty"`
	AsOf     time.Time `json:"asOf,omitzero"`
	// From and Until are the times that can be restored; Until only while archiving fails.
	From       time.Time `json:"from,omitzero"`
	Until      time.Time `json:"until,omitzero"`
	LastBackup time.Time `json:"lastBackup,omitzero"`
	// Baseless says that no backup of this life leads to the WAL that is being archived.
	Baseless bool `json:"baseless,omitempty"`
}

// Catalog is how far a primary has come with the declared roles and databases.
type Catalog struct {
	// Applied is the Settings.Changed that it last went through.
	Applied  time.Time `json:"applied"`
	Problems []string  `json:"problems,omitempty"`
}

// Job is the one that this member is to work on now, if any.
func (s *Self) Job() *record.Job {
	job := s.Record.Job
	if job == nil || job.Member.ID != s.ID || s.foreign() || s.outlived() || s.Finished.Job == job.ID || s.Work.Done && s.Work.Job == job.ID {
		return nil
	}
	return job
}

// work tells of a job's end only once that is on the volume, since a swap may then rest on what it staged.
func (s *Self) work() Work {
	if s.Work.Done || s.Work.Job == "" {
		return s.Finished
	}
	return s.Work
}

// outlived says that the record has gone on to a later lineage than that of the member's data.
func (s *Self) outlived() bool { return s.Lineage.Term < s.Record.Lineage.Term }

// Sowed says that the record's lineage begins with what this member has staged.
func (s *Self) Sowed() bool { return s.Finished.Job != "" && s.Finished.Job == s.Record.Lineage.ID }

// Superseded is the volume once its data has been set aside, and replaced by the seed if it is this member's.
func (s *Self) Superseded(now time.Time) Volume {
	volume := s.Volume
	if volume.Aside = (Aside{}); s.Data != Blank {
		volume.Aside = Aside{Life: bucket.Life{SystemID: s.SystemID, Lineage: s.Lineage.ID}, Since: now.UTC()}
	}
	volume.Format, volume.Lineage, volume.Data, volume.SystemID = VolumeFormat, s.Record.Lineage, Blank, ""
	if s.Sowed() {
		volume.Data, volume.SystemID = Whole, s.Finished.Seed.SystemID
	}
	return volume
}

// Archiving is what the term's primary says of the archive.
func (s *Self) Archiving() Archive {
	if s.Record.Leads(s.ID) {
		return s.Archive
	}
	primary, _ := s.Source()
	return primary.Archive
}

// Awaited says that some member's job waits for WAL to be archived.
func (s *Self) Awaited() bool {
	for _, peer := range s.Peers {
		if peer.Work.Awaits {
			return true
		}
	}
	return s.Work.Awaits
}

// Commits says that PostgreSQL runs as the primary of the record's term, and has committed under its quorum.
func (s *Self) Commits() bool {
	return s.Record.Leads(s.ID) && s.Server.Running && s.Server.Confirmed.Term == s.Record.Term
}

// Flowing says that the term's primary runs and that its commits go through, so that its WAL can be archived.
func (s *Self) Flowing(now time.Time) bool {
	primary, _ := s.Source()
	if s.Record.Leads(s.ID) {
		primary = s.Report(now)
	}
	return primary.Lead != nil && primary.Lead.Confirmed.Term == s.Record.Term && primary.commitsUnder(s.Record.Quorum)
}

// commitsUnder says whether a running primary and the standbys that acknowledge it make up that quorum.
func (r Report) commitsUnder(q record.Quorum) bool {
	return q.Count(func(m record.Member) bool { return m.ID == r.ID || r.Lead.Standbys[m.ID].Acknowledges() }) >= q.Copies
}
