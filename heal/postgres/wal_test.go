package postgres

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
)

// Package wal is tested here, where there are servers to write WAL and to say where it ends.

func TestEndOfWALAgreesWithTheServer(t *testing.T) {
	eachVersion(t, func(t *testing.T, major int) {
		a := nodes(t, major, 1)[0]
		a.start(Primary, Config{Quorum: &Quorum{}, Parameters: map[string]string{"autovacuum": "off"}})
		session := a.Session()
		defer session.Close()
		random := rand.New(rand.NewPCG(uint64(major), 0))
		for round := range 60 {
			switch {
			case round%20 == 7:
				must(t, session.exec(a.ctx(), "select pg_switch_wal()"))
			case round == 30: // a record that covers a whole segment
				must(t, session.exec(a.ctx(), "select pg_logical_emit_message(true, 'test', repeat('x', 9 << 20))"))
			default:
				must(t, session.exec(a.ctx(), "select pg_logical_emit_message(true, 'test', repeat('x', $1))", random.IntN(1<<random.IntN(17))))
			}
			// The server may add a record of its own at any time.
			before := got(record.ParseLSN(a.value("pg_current_wal_flush_lsn()")))(t)
			end := a.end()
			after := got(record.ParseLSN(a.value("pg_current_wal_insert_lsn()")))(t)
			if end.LSN < before || end.LSN > after || end.Timeline != 1 {
				t.Fatalf("round %d: the log ends at %s, the server says from %s to %s", round, end, before, after)
			}
		}
	})
}

// A crash can leave a hole with whole records behind it. A promotion forks where PostgreSQL finds the end.
func TestEndOfDamagedWALAgreesWithRecovery(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	a := nodes(t, newest, 1)[0]
	a.start(Primary, alone)
	for term := record.Term(1); term <= 4; term++ {
		a.sql("select pg_switch_wal()") // only the last segment can have a hole
		a.sql("checkpoint")
		from := got(record.ParseLSN(a.value("pg_current_wal_insert_lsn()")))(t)
		a.sql("select count(pg_logical_emit_message(true, 'test', repeat('x', n * 37))) from generate_series(1, 100) n")
		segment := filepath.Join(string(a.WAL()), a.value("pg_walfile_name(pg_current_wal_lsn())"))
		a.crash()
		whole := a.end()

		hole := from + record.LSN(random.Int64N(int64(whole.LSN-from-512)))
		file := got(os.OpenFile(segment, os.O_WRONLY, 0))(t)
		got(file.WriteAt(make([]byte, 512), int64(hole%wal.SegmentSize)))(t)
		must(t, file.Close())
		end := a.end()

		a.Server = got(a.Start(a.ctx(), Standby, alone))(t)
		if history := got(a.Promote(term, term+1))(t); end.LSN >= whole.LSN || history.Begin() != end.LSN {
			t.Fatalf("with a hole at %s, before %s: the log ends at %s, recovery at %s", hole, whole, end, history.Begin())
		}
	}
}
