// Package window owns schedules: the maintenance windows in which a change may restart instances, and the times
// of backups and their checks.
package window

import (
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

// Openings gives the next time that a window opens after another, in the window's zone. It is a promise about the
// clock on the wall, so unlike a job it is left out when daylight saving skips its time.
type Openings func(after time.Time) time.Time

// Parse reads when a window opens. It may name both a day of the month and a weekday, and then opens on either.
func Parse(w api.Window) (Openings, error) {
	schedule, err := parse(w.Schedule, w.TimeZone)
	return schedule.nextShown, err
}

// Opens is the first moment from now on at which some window is open. With no windows, that is now.
func Opens(windows map[string]api.Window, now time.Time) time.Time {
	var first time.Time
	for _, w := range windows {
		opening, err := Parse(w)
		if err != nil {
			continue // no accepted spec has one
		}
		if next := opening(now.Add(-w.Length.Duration)); first.IsZero() || next.Before(first) {
			first = next
		}
	}
	if first.Before(now) {
		return now
	}
	return first.In(now.Location())
}
