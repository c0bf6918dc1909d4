package postgres

import (
	"strings"
	"testing"
)

func TestTestimony(t *testing.T) {
	const (
		ready   = "2026-01-01 00:00:00 UTC [1] LOG:  database system is ready to accept connections\n"
		startup = "[1] LOG:  startup process (PID 5) exited with exit code 1\n"
	)
	for log, want := range map[string]Testimony{
		"LOG:  00000: database system is ready to accept connections\n":                   {Started: true},
		"[5] FATAL:  invalid page in block 3\n" + startup:                                 {Fatal: "invalid page in block 3", Damaged: true},
		"[5] FATAL:  No space left on device\n" + startup:                                 {Fatal: "No space left on device"},
		"[1] LOG:  startup process (PID 5) was terminated by signal 9: Killed\n":          {},
		"[7] FATAL:  the database system is starting up\n":                                {},
		ready + "[7] FATAL:  password authentication failed for user \"someone\"\n":       {Started: true},
		ready + "[7] STATEMENT:  select 'PANIC:  secret',\n\t'[1] PANIC:  another one'\n": {Started: true},

		"[6] FATAL:  could not receive data from WAL stream: ERROR:  requested WAL segment 1 has already been removed\n": {Denied: 1},
	} {
		var have Testimony
		for line := range strings.Lines(log) {
			have.hear(line)
		}
		if have != want {
			t.Errorf("%q: %+v, want %+v", log, have, want)
		}
	}
}
