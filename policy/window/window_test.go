package window

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pgkeel/pgkeel/policy/api"
)

func TestOpens(t *testing.T) {
	berlin := func(schedule string) api.Window {
		return api.Window{Schedule: schedule, TimeZone: "Europe/Berlin", Length: metav1.Duration{Duration: time.Hour}}
	}
	type windows = map[string]api.Window
	four, half := windows{"a": berlin("0 4 * * *")}, windows{"a": berlin("30 2 * * *")}
	// In 2030 Berlin skips 02:00 to 03:00 on 31 March, and has that hour twice on 27 October. Times are in UTC.
	for name, test := range map[string]struct {
		windows   windows
		now, want string
	}{
		"no window":             {nil, "01-10 12:00", "01-10 12:00"},
		"before":                {four, "01-10 02:59", "01-10 03:00"},
		"as it opens":           {four, "01-10 03:00", "01-10 03:00"},
		"inside":                {four, "01-10 03:59", "01-10 03:59"},
		"as it closes":          {four, "01-10 04:00", "01-11 03:00"},
		"the earlier of two":    {windows{"a": four["a"], "b": half["a"]}, "01-10 00:00", "01-10 01:30"},
		"into summer time":      {four, "03-30 12:00", "03-31 02:00"},
		"out of summer time":    {four, "10-26 12:00", "10-27 03:00"},
		"a time that's skipped": {half, "03-30 12:00", "04-01 00:30"},
		"a time, at first":      {half, "10-26 12:00", "10-27 00:30"},
		"the same time again":   {half, "10-27 02:00", "10-27 02:00"},
	} {
		now, err := time.Parse("2006-01-02 15:04", "2030-"+test.now)
		if got := Opens(test.windows, now).UTC().Format("01-02 15:04"); err != nil || got != test.want {
			t.Errorf("%s: got %s, %v, want %s", name, got, err, test.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, w := range []api.Window{
		{}, {Schedule: "TZ=UTC"}, {Schedule: "@every 1h"}, {Schedule: "0 0 2 * * *"}, {Schedule: "0 0 30 2 *"}, {Schedule: ", * * * *"},
		{Schedule: "0 2 * * *", TimeZone: "Local"}, {Schedule: "0 2 * * *", TimeZone: "Mars/Olympus"},
	} {
		if _, err := Parse(w); err == nil {
			t.Errorf("%+v was taken", w)
		}
	}
}
