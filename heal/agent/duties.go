package agent

import (
	"context"
	"log/slog"
	"reflect"
	"time"
)

// dutyLook is how often the duties are looked at when nothing has been stored.
const dutyLook = 500 * time.Millisecond

// attend keeps the duties going: all that may take long and that no step may wait for.
func (a *agent) attend(ctx context.Context) {
	var shipping, job, cataloguing duty
	var ring ringFile
	for sleep(ctx, dutyLook, a.duties) {
		if err := ring.read(); err != nil {
			slog.Warn("cannot read the keyring", "error", err)
		}
		a.ring.Store(ring.Ring)
		self, server := a.current()
		shipping.keep(ctx, a.shipment(self, server))
		job.keep(ctx, a.assignment(self))
		cataloguing.keep(ctx, a.inventory(self, server))
	}
}

// errand is what a duty is to do. Two that are deeply equal do the same.
type errand interface{ run(context.Context) }

// duty runs one errand at a time.
type duty struct {
	errand errand
	cancel context.CancelFunc
	done   chan struct{}
}

// keep ends any other errand, and once that has returned begins this one, unless it is nil.
func (d *duty) keep(ctx context.Context, wanted errand) {
	if d.errand != nil && !reflect.DeepEqual(d.errand, wanted) {
		d.cancel()
		<-d.done
		d.errand = nil
	}
	if d.errand == nil && wanted != nil {
		ctx, cancel := context.WithCancel(ctx)
		*d = duty{errand: wanted, cancel: cancel, done: make(chan struct{})}
		go func() {
			defer close(d.done)
			wanted.run(ctx)
		}()
	}
}
