package member

import (
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

// Step is one thing for the agent to do. The zero Step is to wait.
type Step struct {
	Kind Kind
	// Config is what PostgreSQL is to run with, for the kinds that start or configure it.
	Config Config
	Why    string
}

// Kind is what a Step does.
type Kind string

// The kinds of step.
const (
	Wait       Kind = ""
	Store      Kind = "store"      // write Self.Due to the volume
	Tune       Kind = "tune"       // have PostgreSQL check the offered parameters, then store the settings
	Init       Kind = "init"       // create the first data directory
	Supersede  Kind = "supersede"  // set the data of an earlier lineage aside, and put what was staged in its place
	Fence      Kind = "fence"      // make sure that no more WAL arrives, then find the end of the log
	Follow     Kind = "follow"     // stream from Config.Upstream, starting PostgreSQL if need be
	Promote    Kind = "promote"    // leave recovery onto the term's timeline, starting PostgreSQL if need be
	Resume     Kind = "resume"     // start as the primary that it already was in this term
	Configure  Kind = "configure"  // reload
	Confirm    Kind = "confirm"    // commit once under the enforced quorum
	Checkpoint Kind = "checkpoint" // make the stop that follows short
	HandOver   Kind = "handOver"   // stop cleanly, for a successor or for a restart in place
	Stop       Kind = "stop"       // stop cleanly
	Kill       Kind = "kill"       // stop at once, answering no client; it does not wait for the running step
	Rewind     Kind = "rewind"
	Clone      Kind = "clone"
	Exit       Kind = "exit"
)

const (
	// routeDelay outlasts kube-proxy, which applies changes at most once a second.
	routeDelay = 1100 * time.Millisecond
	// A primary whose pod is deleted serves on for two such rounds: the deletion itself changes two Services,
	// and the route to its successor would queue behind them.
	linger = 2 * routeDelay
	// farewell is how long a pod that must go waits for a controller to do without it.
	farewell = 15 * time.Second
	// fullRest spaces out the attempts to start on a full disk.
	fullRest = 30 * time.Second
	// maxFailures is how often data may fail to follow the primary before it is replaced.
	maxFailures = 2
)

// Next is the step to take now.
func (s *Self) Next(now time.Time) Step {
	if why := s.mustStop(); why != "" && s.Server.Running {
		return Step{Kind: Kill, Why: why}
	}
	switch {
	case s.mayGo(now) && s.Server.Running:
		return Step{Kind: Stop, Why: "the pod is going"}
	case s.mayGo(now):
		return Step{Kind: Exit}
	case s.foreign():
		return Step{}
	case s.due():
		return Step{Kind: Store}
	case s.untuned():
		return Step{Kind: Tune}
	case !s.Record.Exists():
		return Step{}
	case s.outlived():
		return Step{Kind: Supersede}
	case s.Record.Open:
		return s.fence()
	case s.Record.Leads(s.ID):
		return s.lead(now)
	}
	return s.follow(now)
}

// Abandons says whether a running step, begun when the member held that version, is to be broken off.
// The steps not named here are short, or end with PostgreSQL.
func (s *Self) Abandons(step Step, begun record.Version, now time.Time) bool {
	switch step.Kind {
	case Confirm, Checkpoint:
		return s.Next(now) != step
	case Rewind, Clone, Init:
		return s.Offered.Term > begun.Term || s.mayGo(now)
	default:
		return false
	}
}

// Due is the volume as the Store step leaves it.
func (s *Self) Due() Volume {
	volume := s.Volume
	volume.Record = s.latest()
	if s.Work.Done {
		volume.Finished = s.Work
	}
	if s.Server.Consistent {
		volume.Data, volume.Led = Whole, max(s.Led, s.Server.Writes)
	}
	return volume
}

func (s *Self) due() bool {
	due := s.Due()
	return due.Record.Version != s.Record.Version || due.Data != s.Data || due.Led != s.Led || due.Finished != s.Finished
}

func (s *Self) latest() record.Record {
	if s.Offered.After(s.Record.Version) {
		return s.Offered
	}
	return s.Record
}

// foreign says that the data is not the cluster's, or that another member was made the primary of a term that this
// one led. Only a person can know what such data is worth.
func (s *Self) foreign() bool {
	offered := s.Offered
	otherSystem := offered.SystemID != "" && s.SystemID != "" && !s.kin(offered)
	rival := offered.Exists() && offered.Term == s.Led && !offered.Open && offered.Primary.ID != s.ID
	return s.Data == Foreign || otherSystem || rival
}

func (s *Self) kin(r record.Record) bool {
	return r.Kin(record.Record{SystemID: s.SystemID, Lineage: s.Lineage})
}

// mustStop gives the reason, if there is one, why PostgreSQL may not run for another moment.
func (s *Self) mustStop() string {
	switch {
	case s.foreign():
		return "the data belongs to another cluster"
	case s.outlived():
		return "the cluster has been restored"
	case s.Server.Hung:
		return "PostgreSQL hangs"
	case s.Server.Stalled:
		return "replication makes no progress"
	case s.Server.Writes == 0:
		return ""
	case s.deposed(s.Server.Writes):
		return "a later term has begun"
	case s.isolated():
		return "neither enough voters nor a controller can be heard"
	}
	return ""
}

func (s *Self) deposed(term record.Term) bool {
	for _, peer := range s.Peers {
		if peer.Record.Term > term && s.kin(peer.Record) {
			return true
		}
	}
	return s.latest().Term > term
}

// isolated says that no commit can complete and nobody can change that. Stopping frees the clients that wait.
func (s *Self) isolated() bool {
	heard := s.Record.Count(func(m record.Member) bool {
		_, heard := s.Peers[m.ID]
		return heard || m.ID == s.ID
	})
	return heard < s.Record.Copies && !s.Controller
}

func (s *Self) leaving(now time.Time) bool {
	return !s.Terminated.IsZero() && (!s.Record.Leads(s.ID) || now.Sub(s.Terminated) >= linger)
}

// mayGo says that the pod has been asked to go, and that staying would help nobody.
func (s *Self) mayGo(now time.Time) bool {
	if s.Terminated.IsZero() {
		return false
	}
	r := s.Record
	handsOver := r.Leads(s.ID) && len(r.Voters) > 1
	lastCopy := r.Votes(s.ID) && len(r.Voters) == 2 && s.Settings.Instances <= 2
	needed := handsOver || lastCopy || r.Failover != nil
	helped := s.Controller && !s.Settings.Paused && s.Settings.Instances > 0
	return !needed || !helped || now.Sub(s.Terminated) >= farewell
}

func (s *Self) mayStart(now time.Time) bool {
	rest := s.Rest
	if s.Disk == DiskFull && s.Died {
		rest = rest.Add(fullRest)
	}
	return !now.Before(rest) && !now.Before(s.Listening) && !s.Disk.Broken()
}

// fence is the step that leaves the member receiving nothing and knowing its log, if one is needed.
func (s *Self) fence() Step {
	if s.Log == nil && (s.Data == Whole || s.Data == Recovering) {
		return Step{Kind: Fence}
	}
	return Step{}
}

// config is the running configuration with the stored parameters.
func (s *Self) config() Config {
	config := s.Server.Config
	config.Tuned, config.Local = s.Settings.Changed.UnixNano(), s.Local
	return config
}
