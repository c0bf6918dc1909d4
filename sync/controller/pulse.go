package controller

import (
	"context"
	"time"
)

const (
	pulseEvery = time.Second
	// pulsePatience is how long heal may leave its Lease alone. It is long enough for the other replica to take over.
	pulsePatience = 15 * time.Second
	// pulseGrace is how long a new leader waits on a Lease that is old: both may be back from the same outage.
	pulseGrace = 5 * time.Second
)

// What sync knows of heal. Its last report on each cluster stays in Kubernetes whatever becomes of it.
const (
	doubtful int32 = iota
	beating
	silent
)

// feelPulse watches heal's Lease. Past the first look it goes by this process's clock, since heal's may differ.
// Without a Lease there is no report to distrust, and without the API server no new one to make.
func (f *fleet) feelPulse(ctx context.Context) {
	var last, deadline time.Time
	for ticker := time.NewTicker(pulseEvery); ; {
		pulse, now := f.pulse.Load(), time.Now()
		switch renewed, err := f.kube.HealRenewed(ctx, f.Namespace); {
		case err == nil && deadline.IsZero() && now.Sub(renewed) > pulsePatience:
			last, deadline = renewed, now.Add(pulseGrace)
		case err == nil && !renewed.Equal(last):
			last, deadline, pulse = renewed, now.Add(pulsePatience), beating
		case err == nil && now.After(deadline):
			pulse = silent
		case err != nil && pulse != silent:
			deadline, pulse = now.Add(pulsePatience), beating
		}
		if f.pulse.Swap(pulse) != pulse {
			f.wakeAll()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (f *fleet) wakeAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id := range f.memories {
		f.queue.Add(id)
	}
}
