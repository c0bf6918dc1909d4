package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgkeel/pgkeel/heal/record"
)

// SegmentSize is a quarter of PostgreSQL's default. A promotion copies one whole segment, and each standby fetches
// it anew before it acknowledges a commit, which at 16 MB is half of a failover.
const SegmentSize = 4 << 20

// The layout of WAL, which is the same in PostgreSQL 14 to 18 (xlog_internal.h and xlogrecord.h).
const (
	pageSize = 8192

	shortPageHeader = 24
	longPageHeader  = 40 // on a segment's first page
	recordHeader    = 24
	recordCRCAt     = 20

	pageContinues  = 0x1 // the page begins with the rest of a record
	pageOverwrites = 0x8 // the page stands where the rest of a record was lost in a crash

	xlogSwitch = 0x40 // the record of resource manager 0 that ends its segment early

	readAhead = 32 * pageSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// End is the end of the last valid record, which it makes durable, and the newest timeline that has a history file.
// Nothing may be writing to the directory.
func (d Dir) End() (end record.Position, newest record.Term, err error) {
	present, err := d.list()
	if err != nil {
		return end, 0, err
	}
	for timeline := present.lastHistory(); timeline > 0; timeline-- {
		if !present.genuine[timeline] {
			continue
		}
		newest = max(newest, timeline)
		history, err := d.History(timeline)
		if err != nil {
			return end, 0, err
		}
		lsn, err := d.endOf(timeline, present.segments[timeline])
		// A timeline's first segment begins with a copy of its parent's records.
		if err != nil || lsn > history.Begin() {
			return record.Position{Timeline: timeline, LSN: lsn}, newest, err
		}
	}
	return end, 0, fmt.Errorf("%s holds no valid record", d)
}

// endOf reads from the start of the last segment in which a whole record begins. A crash can leave a hole in that
// one, but not before it: PostgreSQL flushes each segment before it writes to the next.
func (d Dir) endOf(timeline record.Term, segments []record.LSN) (record.LSN, error) {
	r := &reader{dir: d, timeline: timeline, buffer: make([]byte, readAhead)}
	defer r.close()
	for _, start := range slices.Backward(segments) {
		end := r.scan(start)
		if r.err != nil {
			return 0, r.err
		}
		if end > 0 {
			return end, flush(r.path(end - 1))
		}
	}
	return 0, nil
}

// reader walks the records of one timeline. An I/O error stops it and stays in err, so that it is never taken for
// the end of the log.
type reader struct {
	dir      Dir
	timeline record.Term
	err      error

	file    *os.File
	segment record.LSN // where the open file starts
	buffer  []byte
	held    []byte // the part of buffer that was read
	heldAt  record.LSN
}

// page is a page that was written for its place in the log, as one of a recycled segment was not.
type page struct {
	start, body record.LSN
	flags       uint16
	remaining   int // what is left of the record that it continues
	bytes       []byte
}

// scan gives the end of the run of valid records that begins in that segment, or zero.
func (r *reader) scan(segment record.LSN) (end record.LSN) {
	at, ok := r.firstRecord(segment)
	var previous record.LSN
	for ok {
		var start record.LSN
		if start, at, ok = r.record(at, previous); ok {
			previous, end = start, at
		}
	}
	return end
}

func (r *reader) firstRecord(at record.LSN) (record.LSN, bool) {
	for ; ; at += pageSize {
		p, ok := r.page(at)
		if !ok || p.flags&pageContinues == 0 {
			return p.body, ok
		}
		if next := align(p.body + record.LSN(p.remaining)); next < at+pageSize {
			return next, true
		}
	}
}

// record checks the record at that place, and gives where it starts and ends.
func (r *reader) record(at, previous record.LSN) (start, end record.LSN, ok bool) {
	p, ok := r.page(at)
	if !ok || at == p.start && p.flags&pageContinues != 0 {
		return 0, 0, false
	}
	start = max(at, p.body)
	at = start
	left := int(binary.NativeEndian.Uint32(p.bytes[at-p.start:]))
	if left < recordHeader {
		return 0, 0, false
	}
	var header [recordHeader]byte
	var filled int
	var sum uint32
	for {
		part := p.bytes[at-p.start:]
		part = part[:min(left, len(part))]
		n := copy(header[filled:], part)
		filled, sum = filled+n, crc32.Update(sum, castagnoli, part[n:])
		at, left = at+record.LSN(len(part)), left-len(part)
		if left == 0 {
			break
		}
		p, ok = r.page(at)
		if ok && p.flags&pageOverwrites != 0 {
			return r.record(at, previous)
		}
		if !ok || p.flags&pageContinues == 0 || p.remaining != left {
			return 0, 0, false
		}
		at = p.body
	}
	linked := previous == 0 || record.LSN(binary.NativeEndian.Uint64(header[8:])) == previous
	intact := crc32.Update(sum, castagnoli, header[:recordCRCAt]) == binary.NativeEndian.Uint32(header[recordCRCAt:])
	if info, manager := header[16], header[17]; manager == 0 && info&0xF0 == xlogSwitch {
		at = (at + SegmentSize - 1) / SegmentSize * SegmentSize
	}
	return start, align(at), linked && intact
}

func align(at record.LSN) record.LSN { return (at + 7) &^ 7 }

func (r *reader) page(at record.LSN) (page, bool) {
	start := at - at%pageSize
	if start < r.heldAt || start+pageSize > r.heldAt+record.LSN(len(r.held)) {
		r.fill(start)
	}
	if len(r.held) < pageSize {
		return page{}, false
	}
	bytes := r.held[start-r.heldAt:][:pageSize]
	p := page{
		start: start, body: start + shortPageHeader, bytes: bytes,
		flags: binary.NativeEndian.Uint16(bytes[2:]), remaining: int(binary.NativeEndian.Uint32(bytes[16:])),
	}
	if start%SegmentSize == 0 {
		p.body = start + longPageHeader
	}
	return p, record.LSN(binary.NativeEndian.Uint64(bytes[8:])) == start
}

func (r *reader) fill(at record.LSN) {
	r.held, r.heldAt = nil, at
	size := readAhead
	var err error
	if segment := at - at%SegmentSize; r.file == nil || segment != r.segment {
		r.close()
		r.segment, size = segment, pageSize // most segments are spare ones, which their first page gives away
		r.file, err = os.Open(r.path(at))
	}
	if err == nil {
		var n int
		n, err = r.file.ReadAt(r.buffer[:size], int64(at-r.segment))
		r.held = r.buffer[:n]
	}
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		r.held, r.err = nil, err
	}
}

func (r *reader) path(at record.LSN) string {
	return filepath.Join(string(r.dir), fmt.Sprintf(segmentName, r.timeline, uint32(at>>32), uint32(at)/SegmentSize))
}

func (r *reader) close() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
}
