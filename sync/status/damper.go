package status

import (
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

const (
	// standing is how long a change of detail must last to be worth a commit.
	standing = 10 * time.Second
	// stalling is that for the steps of a birth. They are news only if it waits, as for a bucket or a cutover.
	stalling = 30 * time.Second
)

const amount = `\b((\d[\d.]*[hm])*\d[\d.]* ?([kKMGT]i?B|B|bytes|ms|s|min|[hm]|segments?|files?)\b)`

// The figures in a text that change while nothing happens. In a warning, a higher percentage is news.
var (
	amounts  = regexp.MustCompile(amount)
	progress = regexp.MustCompile(amount + `|\b\d[\d.]*%`)
)

func alike(figures *regexp.Regexp, a, b string) bool {
	return a == b || figures.ReplaceAllString(a, "") == figures.ReplaceAllString(b, "")
}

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
	r = d.withoutProgress(withoutGauges(r))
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
	if d.since.IsZero() || !alike(progress, d.message, r.Message) {
		d.message, d.since = r.Message, now
	}
	patience := standing
	if r.Phase == api.Creating {
		patience = stalling
	}
	if wait := d.since.Add(patience).Sub(now); wait > 0 && !reflect.DeepEqual(held, r) {
		d.told = held
		return held, wait
	}
	d.told, d.since = r, time.Time{}
	return r, 0
}

// withoutProgress keeps each text as it was told for as long as only its figures change.
func (d *Damper) withoutProgress(r Report) Report {
	if r.Phase == d.told.Phase && alike(progress, r.Message, d.told.Message) {
		r.Message = d.told.Message
	}
	for i, told := range d.told.Instances[:min(len(d.told.Instances), len(r.Instances))] {
		if alike(progress, r.Instances[i].Problem, told.Problem) {
			r.Instances[i].Problem = told.Problem
		}
	}
	r.Warnings = slices.Clone(r.Warnings)
	for i, warning := range r.Warnings {
		if j := slices.IndexFunc(d.told.Warnings, func(told string) bool { return alike(amounts, warning, told) }); j >= 0 {
			r.Warnings[i] = d.told.Warnings[j]
		}
	}
	if now, told := r.Archive, d.told.Archive; now != nil && told != nil && alike(amounts, now.Failing, told.Failing) {
		archive := *now
		archive.Failing, r.Archive = told.Failing, &archive
	}
	return r
}

// Ripe leaves out the event of a backup until the report has that backup too, so that one commit tells of both.
// It also says for how much longer it will wait.
func (d *Damper) Ripe(r Report, journal []api.Event, now time.Time) ([]api.Event, time.Duration) {
	last := len(journal) - 1
	if last < 0 || journal[last].Reason != api.ReasonBackedUp || !journal[last].Time.After(d.lastEvent) ||
		r.Archive == nil || !r.LastBackup().Equal(d.told.LastBackup()) {
		return journal, 0
	}
	if wait := journal[last].Time.Add(standing).Sub(now); wait > 0 {
		return journal[:last], min(wait, standing)
	}
	return journal, 0
}

// withoutGauges leaves out what changes while nothing happens. It also leaves out the system identifier of a
// birth that no client has reached yet: there is no data to prove, and the commit that follows will carry it.
func withoutGauges(r Report) Report {
	r.Instances = slices.Clone(r.Instances)
	for i := range r.Instances {
		r.Instances[i].Progress, r.Instances[i].Volumes, r.Instances[i].Blank = 0, nil, false
	}
	if r.Phase == api.Creating && !slices.ContainsFunc(r.Instances, func(i api.Instance) bool { return i.Role != "" }) {
		r.SystemID = ""
	}
	return r
}
