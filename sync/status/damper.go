package status

import (
	"reflect"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

// standing is how long a change of detail must last to be worth a commit.
const standing = 10 * time.Second

// Damper keeps one cluster's passing states out of Git, so that the log reads as a timeline. The zero value is ready.
type Damper struct {
	told      Report
	lastEvent time.Time
	// message is the one that has waited to be told since that time. The time is zero while nothing waits.
	message string
	since   time.Time
}

// Filter returns what Git should say now, and in how long that will change by time alone, if it will.
func (d *Damper) Filter(r Report, journal []api.Event, now time.Time) (Report, time.Duration) {
	r = withoutGauges(r)
	eventful := len(journal) > 0 && journal[len(journal)-1].Time.After(d.lastEvent)
	if eventful {
		d.lastEvent = journal[len(journal)-1].Time
	}
	held := r
	if told := d.told; r.Phase == told.Phase && r.Digest == told.Digest && r.Revision == told.Revision && r.Generation == told.Generation {
		held.Message = told.Message
		if !eventful {
			held.Instances, held.Serving, held.Copies = told.Instances, told.Serving, told.Copies
			held.Primary, held.Term = told.Primary, told.Term
		}
		if len(without(r.Warnings, told.Warnings)) == 0 {
			held.Warnings = told.Warnings
		}
	}
	if d.since.IsZero() || d.message != r.Message {
		d.message, d.since = r.Message, now
	}
	if wait := d.since.Add(standing).Sub(now); wait > 0 && !reflect.DeepEqual(held, r) {
		d.told = held
		return held, wait
	}
	d.told, d.since = r, time.Time{}
	return r, 0
}

// withoutGauges leaves out what changes while nothing happens. It also leaves out the system identifier of a
// birth that no client has reached yet: there is no data to prove, and the commit that follows will carry it.
func withoutGauges(r Report) Report {
	r.Instances = slices.Clone(r.Instances)
	for i := range r.Instances {
		r.Instances[i].Progress, r.Instances[i].Volumes = 0, nil
	}
	if r.Phase == api.Creating && !slices.ContainsFunc(r.Instances, func(i api.Instance) bool { return i.Role != "" }) {
		r.SystemID = ""
	}
	return r
}
