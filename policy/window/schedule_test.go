package window

import (
	"strings"
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
)

func mustParse(t *testing.T, text, zone string) Schedule {
	t.Helper()
	s, err := ParseSchedule(text, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Havana changes its clocks at midnight, and Lord Howe by half an hour.
func TestADailyJobRunsOnceOnEveryDayOfALeapYear(t *testing.T) {
	for _, name := range []string{"UTC", "Europe/Berlin", "America/New_York", "America/Havana", "Australia/Lord_Howe", "Pacific/Kiritimati"} {
		for _, text := range []string{"0 0 * * *", "30 0 * * *", "30 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *", "59 23 * * *"} {
			s := mustParse(t, text, name)
			last := time.Date(2040, 1, 1, 0, 0, 0, 0, s.zone).Add(-time.Second)
			for day := 1; day <= 366; day++ {
				next := s.Next(last)
				if next.YearDay() != day || s.Due(last, next.Add(-time.Second)) || !s.Due(last, next) {
					t.Fatalf("%q in %s: %s follows %s", text, name, next, last)
				}
				last = next.Add(40 * time.Second)
			}
		}
	}
}

func TestNextAsTheClocksChange(t *testing.T) {
	// In 2030 Berlin skips 02:00 to 03:00 on 31 March, and has that hour twice on 27 October. Times are in UTC.
	for _, test := range []struct{ text, after, want string }{
		{"30 2 * * *", "03-30 12:00", "03-31 01:00"},
		{"30 2 * * *", "10-26 12:00", "10-27 00:30"},
		{"30 2 * * *", "10-27 01:10", "10-28 01:30"},
		{"0 * * * *", "10-27 00:00", "10-27 01:00"},
		{"0 2,3 * * *", "03-31 01:00", "04-01 00:00"},
		{"@weekly", "03-25 00:00", "03-30 23:00"},
	} {
		after, err := time.Parse("2006-01-02 15:04", "2030-"+test.after)
		if got := mustParse(t, test.text, "Europe/Berlin").Next(after).UTC().Format("01-02 15:04"); err != nil || got != test.want {
			t.Errorf("%q after %s: got %s, %v, want %s", test.text, test.after, got, err, test.want)
		}
	}
}

func TestMissedRunsAreMadeUpOnce(t *testing.T) {
	now := time.Date(2030, 5, 20, 12, 0, 0, 0, time.UTC)
	daily := Backups(&api.Backup{TimeZone: "Asia/Tokyo"})
	if !daily.Due(now.AddDate(0, 0, -9), now) || !daily.Due(time.Time{}, now) || daily.Due(now, now.Add(time.Hour)) {
		t.Error("nine missed days must make one run")
	}
	if Backups(nil).Due(time.Time{}, now) || Verifications(&api.Backup{}).Due(time.Time{}, now) {
		t.Error("what has no schedule is due")
	}
}

func TestHints(t *testing.T) {
	for text, want := range map[string]string{
		"0 30 2 * * *": `write "30 2 * * *"`,
		"0 2 1-7 * 0":  "make one *",
		"0 2 30 2 *":   "never comes",
		"@every 6h":    "0 */6 * * *",
		"TZ=UTC":       "goes in timeZone",
		"0 2 * * 7":    "0 for Sunday",
		"@reboot":      "must be minute",
	} {
		if _, err := ParseSchedule(text, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Parse(api.Window{Schedule: "0 2 1-7 * 0"}); err != nil {
		t.Errorf("a window on either day: %v", err)
	}
}
