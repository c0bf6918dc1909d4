package lint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/setting"
	"github.com/pgkeel/pgkeel/policy/window"
)

// Doubts are about what is admitted and looks like a slip.
func Doubts(spec api.Spec) []string {
	return slices.Concat(parameterDoubts(spec), scheduleDoubts(spec), poolerDoubts(spec))
}

// parameterDoubts are about what stock PostgreSQL would reject. They are no faults, since an image may differ.
func parameterDoubts(spec api.Spec) []string {
	var doubts []string
	major, _ := admit.MajorVersion(spec.Postgres.Image)
	server := "PostgreSQL"
	if major != 0 {
		server = fmt.Sprint(server, " ", major)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Postgres.Parameters)) {
		switch effect := setting.EffectOf(name, major); {
		case effect == setting.Fixed:
			doubts = append(doubts, fmt.Sprintf("spec.postgres.parameters.%s: cannot be changed in %s", name, server))
		case effect == setting.Unknown && !strings.Contains(name, "."):
			doubts = append(doubts, fmt.Sprintf("spec.postgres.parameters.%s: %s has no such parameter%s",
				name, server, admit.Suggest(name, setting.Names(major))))
		}
	}
	return doubts
}

func scheduleDoubts(spec api.Spec) []string {
	var doubts []string
	for _, name := range slices.Sorted(maps.Keys(spec.Maintenance)) {
		if _, err := window.ParseSchedule(spec.Maintenance[name].Schedule, ""); errors.Is(err, window.ErrEitherDay) {
			doubts = append(doubts, fmt.Sprintf("spec.maintenance.%s: %v", name, err))
		}
	}
	if backup := spec.Backup; backup != nil {
		keep, _ := cmp.Or(backup.Keep, bucket.DefaultKeep).Duration() // it is admitted
		schedule := window.Backups(backup)
		// The start is fixed, so that a spec has the same doubts on any day.
		first := schedule.Next(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
		if gap := schedule.Next(first).Sub(first); gap > max(keep, 7*24*time.Hour) {
			doubts = append(doubts, fmt.Sprintf("spec.backup.schedule: takes backups %.0f days apart, which is more than keep; "+
				"minutes come first here, and seconds in CloudNativePG", gap.Hours()/24))
		}
	}
	return doubts
}

// poolerDoubts finds a line of pg_hba.conf that may turn away the sessions which the pooler opens for its clients.
func poolerDoubts(spec api.Spec) []string {
	if spec.Pooler == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Postgres.HBA)) {
		switch rule := strings.Fields(spec.Postgres.HBA[name]); {
		case rule[0] == "hostnossl" || !slices.Contains([]string{"all", "0.0.0.0/0", "::/0"}, rule[3]):
		case rule[4] != "reject":
			return nil
		case rule[1] == "all" && rule[2] == "all":
			return []string{fmt.Sprintf("spec.postgres.hba.%s: pooled clients come from the pooler's pods, "+
				"and are rejected unless an earlier line covers those addresses", name)}
		}
	}
	return nil
}
