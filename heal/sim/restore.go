package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

// restore asks for the cluster as it was at its latest acknowledged commit.
func (w *world) restore() {
	if len(w.ledger.commits) == 0 {
		return
	}
	w.accept(func(a *api.Accepted) {
		name := fmt.Sprint("back-", len(a.Requests)+1)
		w.ledger.targets[name] = slices.MaxFunc(w.ledger.commits, func(a, b *entry) int { return a.Compare(b.Position) })
		a.Spec.Backup = &api.Backup{}
		a.Requests = append(slices.Clone(a.Requests), api.Request{ID: name, Name: name, Action: api.Restore, Expires: w.clock().Add(10 * time.Second)})
	})
}

// work stages the target of a restore, on a timeline of its own.
func (a *agent) work() {
	job := a.self.Job()
	if job == nil || job.Kind != record.Restore || a.self.Work.Job == job.ID {
		return
	}
	a.self.Work = member.Work{Job: job.ID}
	a.after(a.takes(2*time.Second, a.busy), func() {
		if now := a.self.Job(); a.agent != a || now == nil || now.ID != job.ID {
			return
		}
		a.self.Work = member.Work{Job: job.ID, Done: true, Failure: "the disk is no good"}
		if a.volume.disk == "" {
			seed := &volume{log: a.ledger.targets[job.Request]}
			a.volume.staged = seed.append(seed.log.Timeline+1, 16)
			a.self.Work = member.Work{
				Job: job.ID, Done: true, Note: "restored by " + a.name, Seed: member.Seed{SystemID: a.self.Record.SystemID, Timeline: seed.log.Timeline},
			}
		}
		a.think()
	})
}

func (a *agent) supersede() []phase {
	volume := a.self.Superseded(a.clock())
	move := a.onDisk(10*ms, func() {
		if a.self.Log, a.self.Rest = nil, epoch; a.self.Sowed() {
			a.volume.log, a.volume.newest = a.volume.staged, a.volume.staged.Timeline
			a.volume.destroyed = a.volume.unusable
		}
	})
	return append([]phase{move}, a.store(volume)...)
}

// lineage is the first term of the lineage that a term belongs to. The promises hold within each.
func (l *ledger) lineage(term record.Term) (first record.Term) {
	for began := range l.sowings {
		if began <= term {
			first = max(first, began)
		}
	}
	return first
}

func (l *ledger) akin(a, b record.Term) bool { return l.lineage(a) == l.lineage(b) }

// sown notes a record that begins a lineage. Every primary of that one must have the restore's target.
func (l *ledger) sown(r record.Record) {
	job := l.newest().Job
	if r.Lineage.Term > l.newest().Lineage.Term && job != nil {
		l.sowings[r.Lineage.Term] = l.targets[job.Request]
	}
}
