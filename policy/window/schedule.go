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

const (
	maxSchedule = 1000
	// star is the bit by which the cron library marks a field that was written as *.
	star      = 1 << 63
	everyHour = 1<<24 - 1
)

var parser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// ErrEitherDay refuses a schedule that reads as "the first Sunday" and means "the first, and every Sunday".
var ErrEitherDay = errors.New("the schedule names both a day of the month and a weekday, which cron takes as either of them; make one *")

// Schedule is when a job runs. The zero Schedule never does.
type Schedule struct {
	// fields are in UTC, which stands for a clock on the wall that nobody ever resets.
	fields *cron.SpecSchedule
	zone   *time.Location
}

// Zone reads the name of a time zone. The default is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(cmp.Or(name, "UTC"))
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%q is not a time zone such as Europe/Berlin", name)
	}
	return zone, nil
}

// ParseSchedule reads the five fields of cron, or a word such as @daily.
func ParseSchedule(text, zone string) (Schedule, error) {
	s, err := parse(text, zone)
	if err == nil && s.fields.Dom&star == 0 && s.fields.Dow&star == 0 {
		return Schedule{}, ErrEitherDay
	}
	return s, err
}

func parse(text, zoneName string) (Schedule, error) {
	zone, err := Zone(zoneName)
	switch words := strings.Fields(text); {
	case err != nil:
		return Schedule{}, err
	case len(text) > maxSchedule:
		return Schedule{}, fmt.Errorf("the schedule is longer than %d bytes", maxSchedule)
	case strings.Contains(text, "TZ="):
		return Schedule{}, errors.New("the time zone goes in timeZone, not in the schedule")
	case strings.Contains(text, "@every"):
		return Schedule{}, errors.New(`@every names no time of day; for every six hours, write "0 */6 * * *"`)
	case len(words) == 6:
		return Schedule{}, fmt.Errorf("the schedule has six fields, and pgkeel takes five; if the first is seconds, as in CloudNativePG, write %q",
			strings.Join(words[1:], " "))
	}
	parsed, err := parser.Parse(text)
	if err != nil {
		return Schedule{}, fmt.Errorf("the schedule must be minute, hour, day, month and weekday (0 for Sunday to 6): %w", err)
	}
	fields := parsed.(*cron.SpecSchedule)
	fields.Location = time.UTC
	if leapYear := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC); fields.Next(leapYear).IsZero() {
		return Schedule{}, errors.New("the schedule names a day that never comes")
	}
	return Schedule{fields, zone}, nil
}

// Backups is when a cluster takes base backups. Backup is that of an admitted spec, and may be nil.
func Backups(backup *api.Backup) Schedule {
	if backup == nil {
		return Schedule{}
	}
	s, _ := ParseSchedule(cmp.Or(backup.Schedule, api.DefaultBackupSchedule), backup.TimeZone)
	return s
}

// Verifications is when a cluster checks its latest backup. Backup is that of an admitted spec, and may be nil.
func Verifications(backup *api.Backup) Schedule {
	if backup == nil {
		return Schedule{}
	}
	s, _ := ParseSchedule(backup.Verify, backup.TimeZone) // none is never
	return s
}

// Due says whether a run has come up since the last one. However many were missed, one run makes up for them.
func (s Schedule) Due(last, now time.Time) bool {
	next := s.Next(last)
	return !next.IsZero() && !next.After(now)
}

// Next is the first run after that time, in the schedule's zone, or the zero time if there is none. A time of day
// that daylight saving skips runs as the clocks jump, and one that it repeats runs the first time only.
func (s Schedule) Next(after time.Time) time.Time {
	switch {
	case s.fields == nil:
		return time.Time{}
	case s.fields.Hour&everyHour == everyHour:
		return s.nextShown(after) // an hourly job follows the hours that pass, whatever they are called
	}
	for wall := s.fields.Next(after.Add(s.offset(after))); !wall.IsZero(); wall = s.fields.Next(wall) {
		if run := s.firstReaching(wall); run.After(after) {
			return run
		}
	}
	return time.Time{}
}

// nextShown is the next moment at which the zone's clocks show one of the schedule's times.
func (s Schedule) nextShown(after time.Time) time.Time {
	fields := *s.fields
	fields.Location = s.zone
	return fields.Next(after.In(s.zone))
}

// firstReaching is the moment at which the zone's clocks first show that time or a later one.
func (s Schedule) firstReaching(wall time.Time) time.Time {
	const day = 24 * time.Hour
	before, after := s.offset(wall.Add(-day)), s.offset(wall.Add(day))
	for _, offset := range []time.Duration{before, after} {
		if moment := wall.Add(-offset); s.offset(moment) == offset {
			return moment.In(s.zone)
		}
	}
	jump, _ := wall.Add(-before).In(s.zone).ZoneBounds()
	return jump
}

func (s Schedule) offset(at time.Time) time.Duration {
	_, seconds := at.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}
