package ledger

import (
	"testing"
	"time"
)

func TestLongestGap(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	for name, c := range map[string]struct {
		commits          []int64
		since, now, want int64
	}{
		"a stall counts from the commit before the fault": {[]int64{1, 2, 9, 10}, 3, 11, 7},
		"an earlier stall does not count":                 {[]int64{1, 20, 21, 23}, 20, 24, 2},
		"a stall that has not ended counts":               {[]int64{1, 2, 4}, 3, 30, 26},
		"so does the wait for the first commit":           {[]int64{8, 9}, 3, 10, 5},
		"also if it never comes":                          {nil, 3, 10, 7},
	} {
		var commits []time.Time
		for _, second := range c.commits {
			commits = append(commits, at(second))
		}
		if got := longestGap(commits, at(c.since), at(c.now)); got != time.Duration(c.want)*time.Second {
			t.Errorf("%s: %s, want %d s", name, got, c.want)
		}
	}
}
