package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/heal/decide"
	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// Promise is something that must hold in every run.
type Promise string

// The promises.
const (
	NothingLost  Promise = "no acknowledged commit is lost"
	OneWriter    Promise = "at most one member can commit"
	OneTimeline  Promise = "a timeline is begun once"
	RouteForward Promise = "the route only moves forwards"
	Recovers     Promise = "the cluster recovers, or says what is missing"
)

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	How     string
}

func (v *Violation) Error() string { return fmt.Sprintf("broken: %s: %s", v.Promise, v.How) }

const (
	// patience is how long a cluster without faults may take to recover.
	patience = 3 * time.Minute
	// talkative is for how much of that time its commits are told.
	talkative = 5 * time.Second
)

// ledger is what has really happened, whoever knows of it.
type ledger struct {
	// records holds every record that was ever stored, oldest first.
	records []record.Record
	born    bool
	// commits holds the last acknowledged commit of each term, and starts the log of each primary as it began to write.
	commits, starts []*entry
	acknowledged    int
	timelines       []record.Term
	// targets holds the commit that each restore asks for, and sowings that of each lineage by its first term.
	targets map[string]*entry
	sowings map[record.Term]*entry
	// settling is for how long the cluster has been waited for.
	settling time.Duration
}

func (l *ledger) note(r record.Record) {
	if r.After(l.newest().Version) {
		l.sown(r)
		l.records = append(l.records, r)
	}
	l.born = l.born || r.Born
}

func (l *ledger) newest() *record.Record {
	if len(l.records) == 0 {
		return &record.Record{}
	}
	return &l.records[len(l.records)-1]
}

func (w *world) rolledBack() bool { return w.ledger.newest().After(w.api.document.record.Version) }

func (w *world) fail(promise Promise, format string, args ...any) {
	if w.violation == nil {
		w.violation = &Violation{promise, fmt.Sprintf(format, args...)}
		w.tell(Story, "", "%s", w.violation)
	}
}

// acknowledge is a client being told that its commit succeeded. That may be after the next primary has begun.
func (w *world) acknowledge(who string, commit *entry) {
	l := &w.ledger
	// A cluster that commits while it fails to recover would otherwise fill its transcript with nothing else.
	if l.settling < talkative {
		w.tell(Steps, who, "acknowledges %s", &commit.Position)
	}
	l.acknowledged++
	l.commits = append(slices.DeleteFunc(l.commits, func(e *entry) bool { return e.Timeline == commit.Timeline && commit.holds(e) }), commit)
	for _, start := range l.starts {
		if start.Timeline > commit.Timeline && l.akin(start.Timeline, commit.Timeline) && !start.holds(commit) {
			w.fail(NothingLost, "%s acknowledges %s, which the primary of term %d lacks", who, commit.Position, start.Timeline)
		}
	}
}

// checkPrimary looks at the log with which a primary begins to write.
func (w *world) checkPrimary(who string, start *entry) {
	w.tell(Steps, who, "writes from %s", &start.Position)
	w.ledger.starts = append(w.ledger.starts, start)
	if target := w.ledger.sowings[w.ledger.lineage(start.Timeline)]; target != nil && !start.holds(target) {
		w.fail(NothingLost, "%s leads term %d without %s, which was restored", who, start.Timeline, target.Position)
	}
	for _, commit := range w.ledger.commits {
		if start.Timeline >= commit.Timeline && w.ledger.akin(start.Timeline, commit.Timeline) && !start.holds(commit) {
			w.fail(NothingLost, "%s leads term %d without %s", who, start.Timeline, commit.Position)
		}
	}
}

func (w *world) checkTimeline(who string, timeline record.Term) {
	if slices.Contains(w.ledger.timelines, timeline) {
		w.fail(OneTimeline, "%s begins timeline %d again", who, timeline)
	}
	w.ledger.timelines = append(w.ledger.timelines, timeline)
}

// checkWriters counts the servers whose next commit would go through if the network let it.
func (w *world) checkWriters() {
	var writer *server
	for _, p := range w.pods {
		if s := p.server; s != nil && s.writes != 0 && s.quorate((*stream).open) {
			if writer != nil && w.ledger.akin(writer.writes, s.writes) {
				w.fail(OneWriter, "%s can commit in term %d, and %s in term %d", writer.name, writer.writes, s.name, s.writes)
			}
			writer = s
		}
	}
}

func (w *world) checkRoute(route decide.Route) {
	if route.Term < w.api.route.Term || route.Term == w.api.route.Term && route != w.api.route {
		w.fail(RouteForward, "it goes from %v to %v", w.api.route, route)
	}
}

// settle waits until the cluster is Ready, and takes nobody's word for that.
func (w *world) settle() {
	defer func() { w.ledger.settling = 0 }()
	for ; w.violation == nil; w.ledger.settling += time.Second {
		before := w.ledger.acknowledged
		w.wait(time.Second)
		switch health := w.api.document.health; {
		case health.Phase == api.Ready && w.ledger.acknowledged > before && w.whole(), w.saysWhatIsMissing(health):
			return
		case w.ledger.settling > patience:
			w.fail(Recovers, "it is %s: %s", health.Phase, health.Message)
		}
	}
}

// whole says that the route leads to a primary which has every commit, and that all other instances stream and vote.
func (w *world) whole() bool {
	r, n := w.api.document.record, w.instances()
	if w.api.route.Pod == "" || w.api.replicas != n || len(r.Voters) != n || r.Copies != record.CopiesFor(n) {
		return false
	}
	primary := w.podNamed(w.api.route.Pod).server
	if !primary.takesWrites() || slices.ContainsFunc(w.ledger.commits, func(e *entry) bool {
		return w.ledger.akin(e.Timeline, r.Term) && !primary.volume.log.holds(e)
	}) {
		return false
	}
	return !slices.ContainsFunc(w.pods[:n], func(p *pod) bool {
		s := p.server
		if s == nil || !s.config.Open || !r.Votes(p.volume.stored.ID) {
			return true
		}
		return s != primary && (!s.upstream.flows() || s.upstream.from != primary)
	})
}

// saysWhatIsMissing holds for a cluster that is beyond its own help, and names a pod whose volume was destroyed.
func (w *world) saysWhatIsMissing(health api.Health) bool {
	named := slices.ContainsFunc(w.volumes, func(v *volume) bool { return v.destroyed && strings.Contains(health.Message, v.pod) })
	return named && (health.Phase == api.Unavailable || health.Phase == api.Creating) && w.beyondHelp()
}

// beyondHelp says that more volumes were destroyed than the copies allow.
func (w *world) beyondHelp() bool {
	r := w.ledger.newest()
	destroyed := func(m record.Member) bool { return w.volumeOf(m).destroyed }
	// A voter whose rewind or clone broke off has nothing to vote with.
	intact := func(m record.Member) bool { return !destroyed(m) && w.volumeOf(m).stored.Data == member.Whole }
	unusable := func(p *pod) bool { return p.volume != nil && p.volume.unusable }
	stuck := r.Count(func(m record.Member) bool { return unusable(w.podNamed(m.Pod)) })
	switch {
	case r.SystemID == "":
		// Nothing is founded while a volume is out of sight, for it may hold data.
		return slices.ContainsFunc(w.pods[:], unusable)
	case w.rolledBack():
		return 2*r.Count(destroyed) >= len(r.Voters)
	case !intact(r.Primary):
		return r.Count(destroyed) > 0 && r.Count(intact) < r.FenceSize()
	case w.volumeOf(r.Primary).stored.Led != r.Term && stuck >= r.Copies:
		return true // no fence set is left to learn who is chosen
	}
	// The primary is there, but no voter's volume is given up before it has left the voters, which takes a commit.
	return w.instances() > 2 && stuck >= r.FenceSize()
}

func (w *world) volumeOf(m record.Member) *volume {
	return w.volumes[slices.IndexFunc(w.volumes, func(v *volume) bool { return v.stored.ID == m.ID })]
}
