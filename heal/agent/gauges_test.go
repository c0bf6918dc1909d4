package agent

import (
	"testing"
	"time"

	"github.com/pgkeel/pgkeel/heal/member"
	"github.com/pgkeel/pgkeel/heal/postgres"
	"github.com/pgkeel/pgkeel/heal/record"
)

func TestUsageRisesAtOnceAndFallsLate(t *testing.T) {
	told := 0
	for _, step := range []struct {
		percent float64
		want    int
	}{{3, 5}, {79.9, 80}, {80.1, 85}, {79, 85}, {81, 85}, {74, 75}, {100, 100}} {
		if told = steadyUsed(told, step.percent); told != step.want {
			t.Errorf("at %v%% it tells %d, want %d", step.percent, told, step.want)
		}
	}
}

func TestFsyncIsSteadyButNeverHidesASlowDisk(t *testing.T) {
	const ms = time.Millisecond
	var told time.Duration
	for _, step := range []struct{ measured, want time.Duration }{
		{2 * ms, 2 * ms}, {4 * ms, 2 * ms}, {7 * ms, 7 * ms}, {11 * ms, 11 * ms}, {9 * ms, 11 * ms}, {3 * ms, 3 * ms},
	} {
		if told = steadyFsync(told, step.measured); told != step.want {
			t.Errorf("at %s it tells %s, want %s", step.measured, told, step.want)
		}
	}
}

func TestStream(t *testing.T) {
	const mb = 1 << 20
	at := func(flushed, replayed, written record.LSN) []postgres.Sender {
		return []postgres.Sender{{Name: "other"}, {Name: "m", CaughtUp: true, Flushed: flushed * mb, Replayed: replayed * mb, Written: written * mb}}
	}
	var s stream
	for _, step := range []struct {
		what    string
		senders []postgres.Sender
		elapsed time.Duration
		want    member.Stream
	}{
		{"not there yet", nil, time.Second, ""},
		{"far behind", at(1, 1, 100), time.Second, member.CatchingUp},
		{"close", at(99, 99, 100), time.Second, member.Streaming},
		{"behind in a burst", at(150, 150, 300), time.Second, member.Streaming},
		{"replay stands still", at(500, 150, 500), time.Second, member.Lagging},
		{"replay gains", at(500, 400, 500), time.Second, member.Lagging},
		{"replay is level", at(500, 500, 500), time.Second, member.Streaming},
		{"idle for long", at(500, 500, 500), time.Hour, member.Streaming},
		{"a slow fsync", at(500, 500, 501), 5 * time.Second, member.Streaming},
		{"no fsync at all", at(500, 500, 501), 5 * time.Second, member.Lost},
		{"back", at(501, 501, 501), time.Second, member.Streaming},
		{"reconnecting", nil, time.Second, ""},
		{"gone", nil, time.Second, member.Lost},
	} {
		if s = s.advance("m", step.senders, step.elapsed, member.Settings{}); s.state != step.want {
			t.Errorf("%s: %q, want %q", step.what, s.state, step.want)
		}
	}
}
