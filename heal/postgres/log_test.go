package postgres

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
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
		ready + "[7] LOG:  statement: " + strings.Repeat("PANIC:  x", logPiece) + "\n":    {Started: true},
		"2026-01-01 00:00:00 UTCLOG:  database system is ready to accept connections\n":   {Started: true},

		"[6] FATAL:  could not receive data from WAL stream: ERROR:  requested WAL segment 1 has already been removed\n": {Denied: 1},
	} {
		var have Testimony
		transcribe(strings.NewReader(log), io.Discard, have.hear)
		if have != want {
			t.Errorf("%q: %+v, want %+v", log, have, want)
		}
	}
}

type fields = map[string]any

// records reads a transcript, less the times.
func records(t *testing.T, transcript io.Reader) (all []fields) {
	t.Helper()
	for decoder := json.NewDecoder(transcript); decoder.More(); {
		var record fields
		must(t, decoder.Decode(&record))
		if record["time"] == nil || record["logger"] != "postgres" {
			t.Errorf("a record lacks its time or its logger: %v", record)
		}
		delete(record, "time")
		delete(record, "logger")
		all = append(all, record)
	}
	return all
}

func TestTranscript(t *testing.T) {
	const at = "2026-01-01 00:00:00.123 UTC [7] "
	for log, want := range map[string][]fields{
		at + "ERROR:  duplicate key\n" + at + "DETAIL:  Key (\"a\") exists.\n" + at + "STATEMENT:  insert\n\tinto t -- LOG:  x\n" + at + "LOG:  next\n": {
			{"level": "ERROR", "severity": "ERROR", "pid": 7.0, "msg": "duplicate key", "detail": `Key ("a") exists.`, "statement": "insert\ninto t -- LOG:  x"},
			{"level": "INFO", "severity": "LOG", "pid": 7.0, "msg": "next"},
		},
		"app@shop [12-1] WARNING:  01000: careful\n": {
			{"level": "WARN", "severity": "WARNING", "prefix": "app@shop [12-1]", "code": "01000", "msg": "careful"},
		},
		"[1] LOG:  one\n[2] HINT:  two\n":    {{"level": "INFO", "severity": "LOG", "prefix": "[1]", "msg": "one", "hint": "two"}},
		"a library's \xff words\nunfinished": {{"level": "INFO", "msg": "a library's \uFFFD words"}, {"level": "INFO", "msg": "unfinished"}},
	} {
		var transcript bytes.Buffer
		transcribe(strings.NewReader(log), &transcript, func(logLine) {})
		if have := records(t, &transcript); !slices.EqualFunc(have, want, maps.Equal) {
			t.Errorf("%q:\n have %v\n want %v", log, have, want)
		}
	}
}

func TestLongMessagesComeWholeInBoundedPieces(t *testing.T) {
	for _, message := range []string{strings.Repeat("é€x", 3*logPiece), strings.Repeat("line\n", logPiece) + "end"} {
		var transcript bytes.Buffer
		log := "LOG:  " + strings.ReplaceAll(message, "\n", "\n\t") + "\n"
		transcribe(iotest.HalfReader(strings.NewReader(log)), &transcript, func(logLine) {})
		var joined strings.Builder
		for i, record := range records(t, &transcript) {
			piece := record["msg"].(string)
			if joined.WriteString(piece); len(piece) > 2*logPiece || (record["continued"] == true) != (i > 0) {
				t.Errorf("piece %d has %d bytes, and continued is %v", i, len(piece), record["continued"])
			}
		}
		if joined.String() != message {
			t.Errorf("%d bytes came of %d", joined.Len(), len(message))
		}
	}
}

func BenchmarkTranscript(b *testing.B) {
	const line = "2026-01-01 00:00:00.123 UTC [7] LOG:  statement: UPDATE pgbench_accounts SET abalance = abalance + -2317 WHERE aid = 38211;\n"
	log := strings.Repeat(line, b.N)
	b.ResetTimer()
	transcribe(strings.NewReader(log), io.Discard, new(Testimony).hear)
}
