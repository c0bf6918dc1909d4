package main

import (
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

func TestAFlagOfOneKindOfRestoreNeverStartsTheOther(t *testing.T) {
	t.Parallel()
	p := newPerson(t, t.TempDir())
	for line, want := range map[string]string{
		"restore prod/shop --url s3://b/pg":                      "--url goes with --to",
		"restore prod/shop --to= --confirm prod/shop":            "--to is empty",
		"restore prod/shop --point= --confirm prod/shop":         "--point is empty",
		"restore prod/shop --to d --confirm prod/shop":           "does not go with --to",
		"restore prod/shop --time 1h --lsn 0/1":                  "none of the others",
		"restore prod/shop --to d":                               "give --url",
		"restore prod/shop --to d --url s3://b --parameter oops": "NAME=VALUE",
		"restore prod/shop --to d --url s3://b --age-key no.key": "no.key",
		"backups shop --url s3://b/pg":                           "with its namespace",
		"backups prod/shop --url b/pg":                           "must be s3://",
	} {
		p.want(2, line, want)
	}
}

func TestAListedWindowHoldsOnlyTimesThatWork(t *testing.T) {
	at := func(ms int) time.Time { return time.Date(2030, 1, 31, 2, 0, 0, ms*1e6, time.UTC) }
	contains(t, describeSurvey(archiver.Survey{Lives: []archiver.Life{
		{Life: bucket.Life{SystemID: "5"}},
		{Life: bucket.Life{SystemID: "7"}, Hole: true, Windows: []archiver.Window{{From: at(100), Until: at(900)}, {From: at(4100), Until: at(9900)}}},
	}}), "Not restorable", "Restorable at 2030-01-31T02:00:00.9Z", "from 2030-01-31T02:00:05Z until 2030-01-31T02:00:09Z", "it needs a new backup")
}
