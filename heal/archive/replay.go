package archive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/scratch"
	"github.com/pgkeel/pgkeel/heal/wal"
)

const (
	// gateCommand is the restore_command. It fetches nothing: it tells which file is wanted, waits until that is in
	// pg_wal if it ever will be, and fails, after which PostgreSQL looks there. It starts no program, and the supply
	// never runs far ahead of replay.
	gateCommand = "echo %f >&3 && read answer <&4; exit 1"
	// ahead is how much WAL is placed before it is asked for.
	ahead = 2 * wal.SegmentSize
	// A standby asks for a file a few times as it starts, and again every millisecond once it can replay no further.
	starved, stuck = 6, 500
)

// replay is a private standby that is fed a supply of WAL.
type replay struct {
	*scratch.Server
	supply            *supply
	requests, answers *os.File
	wanted            *bufio.Scanner
}

func startReplay(ctx context.Context, s *supply, options scratch.Options) (*replay, error) {
	requests, ask, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ask.Close()
	listen, answers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	defer listen.Close()
	options.Mode, options.ExtraFiles = scratch.Standby, []*os.File{ask, listen}
	options.Settings["restore_command"], options.Settings["wal_retrieve_retry_interval"] = gateCommand, "1ms"
	server, err := scratch.Start(ctx, options)
	if err != nil {
		return nil, errors.Join(err, requests.Close(), answers.Close())
	}
	return &replay{Server: server, supply: s, requests: requests, answers: answers, wanted: bufio.NewScanner(requests)}, nil
}

// close ends the server, if it still runs.
func (r *replay) close() {
	r.answers.Close()
	r.Kill()
	r.requests.Close()
}

// run returns when the server has replayed the whole supply. It then waits in the gate, until open is called.
func (r *replay) run(ctx context.Context, a *Archive, m *meter) error {
	s := r.supply
	first := s.next
	step, stop := iter.Pull(s.segments(ctx, a))
	defer stop()
	place := func(upTo record.LSN) (err error) {
		for err == nil && !s.done && s.next <= upTo {
			err, _ = step()
		}
		return err
	}
	var furthest record.LSN
	var reachedLast bool
	asked := map[wal.Segment]int{}
	for r.wanted.Scan() {
		segment, is := wal.ParseSegment(r.wanted.Text())
		if is {
			if segment.Start > furthest {
				furthest = segment.Start
				clear(asked)
			}
			// One more tells whether this is the last.
			if err := place(segment.Start + wal.SegmentSize); err != nil {
				return err
			}
			asked[segment]++
			if reachedLast = reachedLast || s.done && segment == s.last; reachedLast && asked[segment] >= starved {
				return nil
			}
			if asked[segment] >= stuck {
				return archiver.ErrDamaged.Errorf("PostgreSQL cannot replay beyond %s", segment)
			}
			m.show(archiver.Replaying, int64(segment.Start-first), int64(s.trail.to()-first))
		}
		if _, err := r.answers.WriteString("\n"); err != nil {
			break
		}
		if err := place(segment.Start + ahead); err != nil {
			return err
		}
	}
	return fmt.Errorf("replay: %w", cmp.Or(r.Wait(), errors.New("PostgreSQL has shut down")))
}

// open lets the waiting request and every later one through.
func (r *replay) open() {
	go func() {
		for more := true; more; more = r.wanted.Scan() {
			_, _ = r.answers.WriteString("\n") // the server may be gone
		}
	}()
}
