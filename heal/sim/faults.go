package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

const foreignSystem = "another"

func (p *pod) crash() {
	if p.server != nil {
		p.agent.exited(false)
	}
}

func (p *pod) kill() {
	p.halt()
	p.boot()
}

func (p *pod) hang() {
	if p.server != nil {
		p.server.hung = true
	}
}

// destroy is the end of the volume. While the record is rolled back, volumes are spared: see rollBack.
func (p *pod) destroy(how func(*pod)) {
	if p.volume != nil && !p.rolledBack() {
		p.volume.destroyed = true
		how(p)
	}
}

func (p *pod) loseNode() {
	p.volume.unusable = true
	p.powerOff()
}

func (p *pod) loseDisk() { p.volume.unusable, p.volume.disk = true, member.DiskFailing }

// loseData empties the data directory, and leaves what the agent keeps beside it.
func (p *pod) loseData() {
	if p.volume.stored.Record.SystemID == "" {
		p.dropClaim()
		return
	}
	p.volume.stored.Data = member.Ruined
	p.kill()
}

// mountForeign brings the pod back with a standby's volume from an earlier cluster of the same name.
func (p *pod) mountForeign() {
	p.dropClaim()
	if p.api.accepted.Birth.SystemID == "" {
		return
	}
	self := record.Member{ID: record.MemberID("stranger-" + p.name), Pod: p.name}
	primary := record.Member{ID: "stranger", Pod: cluster.Pod(0)}
	r := record.Record{Version: record.Version{Term: 99}, SystemID: foreignSystem, Primary: primary, Quorum: record.Alone(primary).With(self)}
	p.volume = &volume{
		stored: member.Volume{ID: self.ID, Record: r, Data: member.Whole, SystemID: foreignSystem},
		log:    &entry{Position: record.Position{Timeline: r.Term, LSN: 1 << 30}},
	}
}

// strand leaves a standby behind the oldest WAL that the primary has.
func (p *pod) strand() {
	if s := p.server; s != nil && s.writes == 0 {
		p.volume.stranded, s.upstream = true, nil
	}
}

func (p *pod) setDisk(disk member.Disk) {
	if p.volume != nil && !p.volume.unusable {
		p.volume.disk = disk
	}
}

func (p *pod) cordon(cordoned bool) {
	if p.cordoned != cordoned {
		p.cordoned, p.object().Cordoned = cordoned, cordoned
		p.publish(podWatch)
	}
}

func (p *pod) switchover() {
	p.accept(func(a *api.Accepted) {
		name := fmt.Sprint("move-", len(a.Requests)+1)
		request := api.Request{ID: name, Name: name, Action: api.Switchover, Instance: p.name, Expires: p.clock().Add(10 * time.Second)}
		a.Requests = append(slices.Clone(a.Requests), request)
	})
}

// update changes the StatefulSet's template.
func (w *world) update() {
	for _, p := range w.pods {
		p.object().Outdated = true
	}
	w.publish(podWatch)
}

func (w *world) pause(pause *api.Pause) {
	if pause != w.api.accepted.Pause {
		w.accept(func(a *api.Accepted) { a.Pause = pause })
	}
}

func (w *world) split(apart [hosts]bool) {
	for from := range hosts {
		for to := range hosts {
			w.network.cut[from][to] = w.network.cut[from][to] || apart[from] != apart[to]
		}
	}
	w.rewire()
}

func (w *world) mend() {
	w.network.cut, w.network.slow = [hosts][hosts]bool{}, [hosts]bool{}
	w.rewire()
}

// newestKept says that a voter holds the newest record, in a pod that runs with that many replicas or when they wake.
func (w *world) newestKept(replicas int) bool {
	newest := w.ledger.newest()
	return slices.ContainsFunc(w.pods[:max(1, replicas)], func(p *pod) bool {
		return p.volume != nil && !p.volume.destroyed && p.volume.stored.Record.Version == newest.Version && newest.Votes(p.volume.stored.ID)
	})
}

// rollBack stores an earlier record, or none. It needs a voter that holds the newest, and until that is restored no
// volume is destroyed and the last such voter is not scaled away: a record with no copy left is beyond any protocol.
func (w *world) rollBack(versions int) {
	if !w.newestKept(w.api.replicas) {
		return
	}
	earlier, health := record.Record{}, api.Health{}
	if i := len(w.ledger.records) - 1 - versions; i >= 0 {
		earlier, health = w.ledger.records[i], w.api.document.health
	}
	w.tell(Steps, "", "the stored record is %s", describe(earlier))
	w.storeDocument(earlier, health)
}

// repair ends every fault but the loss of a volume, and does the one thing that pgkeel asks of a person.
func (w *world) repair() {
	w.rough = false
	w.mend()
	w.pause(nil)
	for _, p := range w.pods {
		p.busy = false
		p.powerOn()
		p.cordon(false)
		p.setDisk("")
		if p.volume != nil && p.volume.stored.SystemID == foreignSystem {
			p.dropClaim()
		}
	}
	for _, c := range w.controllers {
		c.lagging = false
		c.setBlind(false)
		c.start()
	}
}
