package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
	"github.com/pgkeel/pgkeel/policy/origin"
	"github.com/pgkeel/pgkeel/policy/window"
)

// backup adds the steps in the bucket.
func (s *steps) backup(from, to *api.Backup, now time.Time) {
	switch {
	case reflect.DeepEqual(from, to):
		return
	case to == nil:
		s.add(Warning, "archiving and backups stop; what %s holds is kept", from.URL)
		return
	case from == nil:
		s.add(Update, "archiving to %s begins, with a first backup at once", to.URL)
		return
	case from.URL != to.URL || from.Endpoint != to.Endpoint:
		s.add(Warning, "if this is another store, it holds no earlier point to restore; what %s holds is kept", from.URL)
	case from.Encryption != nil && !reflect.DeepEqual(from.Encryption, to.Encryption):
		s.add(Warning, "what was encrypted so far can be restored only with its identity, now in the Secret %s", from.Encryption.Secret)
	}
	if !reflect.DeepEqual(from.Store, to.Store) {
		s.add(Update, "the way to the archive at %s", to.URL)
	}
	s.keep(cmp.Or(from.Keep, bucket.DefaultKeep), cmp.Or(to.Keep, bucket.DefaultKeep))
	if from.Schedule != to.Schedule || from.TimeZone != to.TimeZone {
		s.add(Update, "the next backup is %s", nextRun(window.Backups(to), now))
	}
	if from.Verify != to.Verify {
		s.add(Update, "the next check of a backup is %s", nextRun(window.Verifications(to), now))
	}
}

func (s *steps) keep(from, to bucket.Keep) {
	was, _ := from.Duration() // both are admitted
	is, _ := to.Duration()
	switch {
	case is < was:
		s.add(Drop, "keep %s -> %s: after a day, the backups and WAL that only older points need", from, to)
	case is > was:
		s.add(Update, "keep %s -> %s", from, to)
	}
}

func nextRun(schedule window.Schedule, now time.Time) string {
	if next := schedule.Next(now); !next.IsZero() {
		return "at " + next.Format(time.RFC3339)
	}
	return "never"
}

// firstData says where a new cluster's data comes from, as a clause.
func firstData(o origin.Origin) string {
	switch {
	case o.Restore != nil:
		return fmt.Sprintf(", restored from %s to %s", o.Restore.Cluster, point(o.Restore.Target))
	case o.Import != nil && o.Import.Method == origin.Physical:
		return fmt.Sprintf(", following %s until a cutover", o.Import.Host)
	case o.Import != nil:
		return ", with a dump of " + o.Import.Host
	}
	return ""
}

func point(target bucket.Target) string {
	switch {
	case !target.Time.IsZero():
		return target.Time.Format(time.RFC3339)
	case target.LSN != "":
		return "LSN " + target.LSN
	case target.Point != "":
		return fmt.Sprintf("the point %q", target.Point)
	}
	return "the archive's end"
}
