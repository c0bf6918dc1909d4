// Package window owns maintenance windows: when a change may restart instances.
package window

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/robfig/cron/v3"

	"github.com/pgkeel/pgkeel/policy/api"
)

var parser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

// Parse reads when a window opens.
func Parse(w api.Window) (cron.Schedule, error) {
	zone, err := time.LoadLocation(cmp.Or(w.TimeZone, "UTC"))
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%q is not a time zone such as Europe/Berlin", w.TimeZone)
	}
	if strings.Contains(w.Schedule, "TZ=") {
		return nil, errors.New("the time zone goes in timeZone, not in the schedule")
	}
	schedule, err := parser.Parse(w.Schedule)
	if err != nil {
		return nil, fmt.Errorf("the schedule must be minute, hour, day, month and weekday: %w", err)
	}
	schedule.(*cron.SpecSchedule).Location = zone
	if leapYear := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC); schedule.Next(leapYear).IsZero() {
		return nil, errors.New("the schedule names a day that never comes")
	}
	return schedule, nil
}

// Opens is the first moment from now on at which some window is open. With no windows, that is now.
func Opens(windows map[string]api.Window, now time.Time) time.Time {
	var first time.Time
	for _, w := range windows {
		schedule, err := Parse(w)
		if err != nil {
			continue // no accepted spec has one
		}
		if next := schedule.Next(now.Add(-w.Length.Duration)); first.IsZero() || next.Before(first) {
			first = next
		}
	}
	if first.Before(now) {
		return now
	}
	return first
}
