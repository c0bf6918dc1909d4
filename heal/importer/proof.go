package importer

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgkeel/pgkeel/heal/record"
)

// A cutover loses nothing if the clone's WAL ends in the source's shutdown checkpoint, and the source has not run
// since. The WAL shows the first. The second only an unbroken watch can show, because a source that came back, took
// commits and stopped again looks from outside like one that never did.

// blindLimit is how long the source may give no sign before the watch counts as broken. A pod that goes away
// swallows packets until its Service has noticed.
const blindLimit = 15 * time.Second

// settleTime is how long the source must stay down, so that a restart or a switchover is not taken for its end.
var settleTime = 10 * time.Second

// sign is what an attempt to connect says of the source.
type sign int

const (
	running sign = iota
	leaving      // it is shutting down
	absent       // nothing listens there
	silent       // it may be any of those
)

func classify(err error) sign {
	lookup, byName := errors.AsType[*net.DNSError](err)
	network, onTheWay := errors.AsType[*net.OpError](err)
	switch {
	case code(err) == cannotConnectNow && strings.Contains(err.Error(), "shutting down"):
		return leaving
	case byName && lookup.IsNotFound:
		return absent
	// Some network plugins answer for a Service without endpoints with EPERM.
	case onTheWay && network.Op == "dial" && (errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EPERM)):
		return absent
	// A connection that is cut may have met the postmaster's last moment.
	case byName, onTheWay && network.Op != "remote error", pgconn.Timeout(err), errors.Is(err, context.DeadlineExceeded),
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return silent
	}
	return running // also if it refuses TLS or the login
}

// watch knows whether the source can have taken a commit that it had no chance to send.
type watch struct {
	// receiver is the process that last streamed, and since how far the source had come when that began.
	receiver int32
	since    record.LSN
	// unbroken says that ever since that stream the source has been seen to go, and not to run.
	unbroken bool
	last     sign
	// stopped says that it has been absent since that stream. To be leaving again, it must have run.
	stopped bool
	// seen is the last sign that was not silence, and left the first of the present absence.
	seen, left time.Time
}

func (w *watch) streaming(at position, now time.Time) {
	if at.Receiver != w.receiver {
		w.receiver, w.since = at.Receiver, max(at.Written, at.Received, at.Replayed)
	}
	w.unbroken, w.stopped, w.last, w.seen, w.left = true, false, running, now, time.Time{}
}

func (w *watch) probed(s sign, now time.Time) {
	if w.last = s; s == running || s == leaving && w.stopped || now.Sub(w.seen) > blindLimit {
		w.unbroken = false
	}
	if s != silent {
		w.seen = now
	}
	if s != absent {
		w.left = time.Time{}
	} else if w.left.IsZero() {
		w.left, w.stopped = now, true
	}
}

// gone says that the source has been away ever since it last streamed.
func (w *watch) gone() bool { return w.unbroken && w.last == absent }

func (w *watch) settled(now time.Time) bool { return w.gone() && now.Sub(w.left) >= settleTime }

// endsInShutdown says whether the last record is a shutdown checkpoint that came with the last stream.
func (f *follower) endsInShutdown(ctx context.Context, at position) (bool, error) {
	if at.Replayed < at.Received || at.Replayed <= f.watch.since {
		return false, nil
	}
	// This brings the control file up to the last checkpoint that was replayed.
	if _, err := f.conn.Exec(ctx, "checkpoint"); err != nil {
		return false, err
	}
	var start, redo, segment, page record.LSN
	var file string
	err := f.conn.QueryRow(ctx, `select (checkpoint_lsn - '0/0')::bigint, (redo_lsn - '0/0')::bigint, redo_wal_file,
		bytes_per_wal_segment, wal_block_size from pg_control_checkpoint(), pg_control_init()`).Scan(&start, &redo, &file, &segment, &page)
	// Between the start of any other checkpoint and its record, a server that has standbys logs its transactions.
	if err != nil || start != redo {
		return false, err
	}
	log, err := os.Open(filepath.Join(f.walDir(), file))
	if err != nil {
		return false, err
	}
	defer func() { _ = log.Close() }() // it was only read
	var length [4]byte
	if _, err := log.ReadAt(length[:], int64(start%segment)); err != nil {
		return false, err
	}
	return at.Replayed == recordEnd(start, record.LSN(binary.NativeEndian.Uint32(length[:])), page, segment), nil
}

// recordEnd is where a record ends that is shorter than a page.
func recordEnd(start, length, page, segment record.LSN) record.LSN {
	const shortPageHeader, longPageHeader = 24, 40
	end := start + (length+7)&^7
	switch {
	case (end-1)/segment != start/segment:
		return end + longPageHeader
	case (end-1)/page != start/page:
		return end + shortPageHeader
	}
	return end
}
