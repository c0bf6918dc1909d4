package decide

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/policy/api"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// archiveTimeout is how long a commit may wait for its WAL segment to be closed, and so archived.
const archiveTimeout = "30s"

// Settings is what the agents are told of the accepted spec.
func (v View) Settings() member.Settings {
	spec, birth := v.Accepted.Spec, v.Accepted.Birth
	settings := member.Settings{
		Changed: v.Accepted.Changed, Instances: v.instances(), FailureTimeout: v.failureTimeout(),
		Tuning: tuning(spec), Paused: v.paused() == api.ScopeAll, Contents: spec.Contents,
	}
	if spec.Backup != nil {
		settings.Backup = &member.Backup{Store: spec.Backup.Store, Keep: cmp.Or(spec.Backup.Keep, bucket.DefaultKeep)}
	}
	if v.Record.SystemID == "" {
		settings.Founding = member.Founding{Origin: spec.Origin, Obstacle: v.earlierLife(), SystemID: birth.SystemID, Destroyed: birth.Destroyed}
	}
	return settings
}

func tuning(spec api.Spec) member.Tuning {
	postgres, parameters := spec.Postgres, spec.Postgres.Settings()
	if spec.Backup != nil {
		parameters["archive_timeout"] = cmp.Or(parameters["archive_timeout"], archiveTimeout)
	}
	tuning := member.Tuning{Parameters: parameters}
	for _, name := range slices.Sorted(maps.Keys(postgres.HBA)) {
		tuning.HBA = append(tuning.HBA, postgres.HBA[name])
	}
	return tuning
}
