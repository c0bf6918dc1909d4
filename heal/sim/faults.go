package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/policy/api"
)

func (p *pod) crash() {
	if p.server != nil {
		p.agent.exited(false)
	}
}

func (p *pod) hang() {
	if p.server != nil {
		p.server.hung = true
	}
}

// wipe destroys the volume, and the pod comes back with an empty one.
func (p *pod) wipe() {
	if p.volume != nil && !p.rolledBack() {
		p.volume.destroyed = true
		p.dropClaim()
	}
}

// strand leaves a standby behind the oldest WAL that the primary has.
func (p *pod) strand() {
	if s := p.server; s != nil && s.writes == 0 {
		p.volume.stranded, s.upstream = true, nil
	}
}

func (p *pod) setDisk(disk member.Disk) {
	if p.volume != nil {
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

// rollBack stores an earlier record, or none. It needs a voter that holds the newest, and wipe spares all volumes
// until that is restored: a record of which no copy is left is beyond any protocol.
func (w *world) rollBack(versions int) {
	newest := w.ledger.newest()
	if !slices.ContainsFunc(w.pods[:], func(p *pod) bool {
		return p.volume != nil && p.volume.stored.Record.Version == newest.Version && newest.Votes(p.volume.stored.ID)
	}) {
		return
	}
	earlier, health := record.Record{}, api.Health{}
	if i := len(w.ledger.records) - 1 - versions; i >= 0 {
		earlier, health = w.ledger.records[i], w.api.document.health
	}
	w.tell(Steps, "", "the stored record is %s", describe(earlier))
	w.storeDocument(earlier, health)
}

func (w *world) repair() {
	w.rough = false
	w.mend()
	w.pause(nil)
	for _, p := range w.pods {
		p.busy = false
		p.powerOn()
		p.cordon(false)
		p.setDisk("")
	}
	for _, c := range w.controllers {
		c.lagging = false
		c.setBlind(false)
		c.start()
	}
}
