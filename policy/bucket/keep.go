package bucket

import (
	"errors"
	"strconv"
	"time"
)

// Keep is how far back a restore must reach: a number of hours, days or weeks, such as 36h, 14d or 4w.
type Keep string

// DefaultKeep applies where a spec names none.
const DefaultKeep Keep = "14d"

// Duration reads it.
func (k Keep) Duration() (time.Duration, error) {
	units := map[string]time.Duration{"h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour}
	last := max(len(k)-1, 0)
	count, err := strconv.ParseUint(string(k[:last]), 10, 12)
	if unit := units[string(k[last:])]; err == nil && count > 0 && unit > 0 {
		return time.Duration(count) * unit, nil
	}
	return 0, errors.New("it must be 1 to 4095 hours, days or weeks, such as 36h, 14d or 4w")
}
