package member

import (
	"cmp"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

// Order is what a controller tells an agent.
type Order struct {
	Record   record.Record `json:"record,omitzero"`
	Settings Settings      `json:"settings"`
	// Peers holds the addresses of the cluster's pods.
	Peers []string `json:"peers"`
	// Blind says that the controller has lost the Kubernetes API, and so can change nothing.
	Blind bool `json:"blind,omitempty"`
}

// Report is what an agent tells the controllers and its peers. Its gauges are coarse, so an idle cluster repeats none.
type Report struct {
	record.Member
	Address string `json:"address"`
	Edition int    `json:"edition,omitempty"`
	// Record is the one on the member's volume, and so its promise.
	Record    record.Record `json:"record,omitzero"`
	Data      Data          `json:"data"`
	SystemID  string        `json:"systemID,omitempty"`
	Disk      Disk          `json:"disk,omitempty"`
	DiskSince time.Time     `json:"diskSince,omitzero"`
	// Volumes are the disks, by their names in the pod.
	Volumes map[string]Usage `json:"volumes,omitempty"`
	// Tuned is the Settings.Changed that the member has acted on.
	Tuned time.Time `json:"tuned,omitzero"`
	// Settling says that it does not know yet whether those settings need a restart.
	Settling bool `json:"settling,omitempty"`

	// Fenced is the member's vote in an open term: it has stopped receiving and writing WAL, and its log ends here.
	Fenced *record.Position `json:"fenced,omitempty"`
	// MissesPrimary says that the primary of Record has been silent for the failure timeout.
	MissesPrimary bool `json:"missesPrimary,omitempty"`
	// Trouble is why the member cannot do its part in the term of Record.
	Trouble Trouble `json:"trouble,omitempty"`
	// Leaving says that the pod is about to go.
	Leaving bool `json:"leaving,omitempty"`

	// Gated says that it is, or is becoming, the primary of Record's term, and lets clients in only as such.
	Gated bool `json:"gated,omitempty"`
	// Lowers says that a limit has to go down, which waits for the primary to restart.
	Lowers bool `json:"lowers,omitempty"`

	Running        bool       `json:"running,omitempty"`
	Serving        bool       `json:"serving,omitempty"`
	PendingRestart bool       `json:"pendingRestart,omitempty"`
	Redo           record.LSN `json:"redo,omitempty"`
	Repair         Repair     `json:"repair,omitempty"`
	Repaired       time.Time  `json:"repaired,omitzero"`
	Progress       int        `json:"progress,omitempty"`
	Problem        string     `json:"problem,omitempty"`
	Refusal        string     `json:"refusal,omitempty"`

	// Short says that a standby lacks WAL which is not archived yet, as after a clone while the store is down.
	Short   bool    `json:"short,omitempty"`
	Work    Work    `json:"work,omitzero"`
	Archive Archive `json:"archive,omitzero"`

	// Lead is set while the member runs as the primary of Record's term.
	Lead *Lead `json:"lead,omitempty"`
}

// Lead is what a running primary adds to its report.
type Lead struct {
	History record.History `json:"history"`
	// Enforced is the version whose quorum commits wait for, and Confirmed the latest under which one went through.
	Enforced  record.Version `json:"enforced"`
	Confirmed record.Version `json:"confirmed"`
	// Standbys says how each member streams. One that has no entry is between two connections, or about to be Lost.
	Standbys  map[record.MemberID]Stream `json:"standbys,omitempty"`
	Promoted  time.Time                  `json:"promoted,omitzero"`
	Committed time.Time                  `json:"committed,omitzero"`
	Catalog   *Catalog                   `json:"catalog,omitempty"`
}

// Stream is how a standby keeps up, as its primary sees it.
type Stream string

// The states of a stream.
const (
	CatchingUp Stream = "catchingUp"
	Streaming  Stream = "streaming"
	Lagging    Stream = "lagging" // it acknowledges commits, but is too slow at replaying them to take reads
	Lost       Stream = "lost"    // a voter that has been silent or has acknowledged nothing for the failure timeout
)

// Acknowledges says whether commits can count on the standby now.
func (s Stream) Acknowledges() bool { return s == Streaming || s == Lagging }

// Trouble is a member's own word that it cannot go on.
type Trouble string

// The troubles.
const (
	Died        Trouble = "died"
	Hangs       Trouble = "hangs"
	BadDisk     Trouble = "badDisk"
	NoData      Trouble = "noData"      // a primary whose data is gone or is not this cluster's
	Interrupted Trouble = "interrupted" // a promotion broke off, and its timeline cannot be used twice
	HandedOver  Trouble = "handedOver"
)

// Report is what the member has to say.
func (s *Self) Report(now time.Time) Report {
	r := Report{
		Member:  record.Member{ID: s.ID, Pod: s.Pod},
		Address: s.Address, Record: s.Record, Data: s.Data, SystemID: s.SystemID, Disk: s.Disk, DiskSince: s.DiskSince,
		Tuned:         s.Settings.Changed,
		Settling:      s.Server.Running && (s.Server.Unassessed || s.Server.Config != s.config()),
		MissesPrimary: s.Record.Primary.ID != s.ID && s.silent(s.Record.Primary.ID, now),
		Trouble:       s.trouble(),
		Leaving:       s.leaving(now),
		Running:       s.Server.Running,
		Serving:       s.Server.Consistent && s.Server.Config.Open && !s.Server.Hung && !s.Disk.Broken(),
		Repair:        s.Repair, Repaired: s.Repaired, Progress: s.Progress, Volumes: s.Volumes,
		Problem: s.Problem, Refusal: cmp.Or(s.Refusal, s.Local.Unstartable),
		Gated:          s.Record.Leads(s.ID) && s.Server.Writes == s.Record.Term,
		Lowers:         s.Server.Config.Local.Floors != "",
		PendingRestart: s.Server.PendingRestart, Redo: s.Server.Redo,
		Edition: Edition, Short: s.Server.Short, Work: s.work(), Archive: s.Archive,
	}
	if s.foreign() {
		r.Data = Foreign
	} else if s.outlived() {
		r.Data = Outlived
	}
	if s.Record.Open && r.Data == Whole && s.Log != nil {
		r.Fenced = &s.Log.End
	}
	if s.Record.Leads(s.ID) && s.Server.Writes == s.Record.Term && s.Server.Consistent {
		r.Lead = &Lead{
			History: s.Server.History, Enforced: s.Server.Config.Enforces, Confirmed: s.Server.Confirmed,
			Standbys: s.standbys(now), Promoted: s.Server.Promoted, Committed: s.Server.Committed, Catalog: s.Server.Catalog,
		}
	}
	return r
}

func (s *Self) trouble() Trouble {
	leads := s.Record.Leads(s.ID)
	switch {
	case s.Disk.Broken():
		return BadDisk
	case s.outlived() && !s.foreign():
		return ""
	case leads && s.Record.SystemID != "" && (s.Data != Whole || s.foreign()):
		return NoData
	case leads && s.HandedOver == s.Record.Version && s.Record.Changing(record.Handover):
		return HandedOver
	case leads && s.interrupted():
		return Interrupted
	case s.Server.Hung:
		return Hangs
	case s.Died && (!s.starved || s.Disk == DiskFull):
		return Died
	}
	return ""
}

// standbys joins what PostgreSQL says of each stream with the heartbeats, which notice a dead node much sooner.
func (s *Self) standbys(now time.Time) map[record.MemberID]Stream {
	streams := map[record.MemberID]Stream{}
	for id, stream := range s.Server.Standbys {
		if peer, heard := s.Peers[id]; stream == Lost || heard && peer.Running {
			streams[id] = stream
		}
	}
	for _, voter := range s.Record.Voters {
		if voter.ID != s.ID && s.silent(voter.ID, now) {
			streams[voter.ID] = Lost
		}
	}
	return streams
}

func (s *Self) silent(id record.MemberID, now time.Time) bool {
	_, heard := s.Peers[id]
	return s.Record.Exists() && !heard && now.Sub(s.Listening) >= s.Settings.Timeout()
}
