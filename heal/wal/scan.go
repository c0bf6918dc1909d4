package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/pgkeel/pgkeel/heal/record"
)

// The records that are marks, and the headers that may stand before their data (xact.h, pg_control.h, xlogrecord.h).
const (
	managerXLOG, managerTransaction, managerTablespace = 0, 1, 5

	xlogRestorePoint   = 0x70
	xactOperation      = 0x70 // a mask
	xactCommit         = 0x00
	xactPrepare        = 0x10
	xactCommitPrepared = 0x30
	xactAbortPrepared  = 0x40
	tablespaceCreate   = 0x00

	blockTopXID   = 252
	blockOrigin   = 253
	blockLongData = 254

	pointName = 64
	// preparedAt and tablespacePath are offsets in their records' data.
	preparedAt, tablespacePath = 16, 4
	// epoch is the year 2000, from which PostgreSQL counts microseconds.
	epoch = 946_684_800_000_000
)

// ErrInvalid says that bytes are not the WAL that belongs in their place.
var ErrInvalid = errors.New("invalid WAL")

// Mark is a record that matters to a restore.
type Mark struct {
	Kind Kind
	// Time is zero for a Tablespace.
	Time time.Time
	// Name is that of a Point.
	Name string
	End  record.LSN
}

// Kind says what a Mark is.
type Kind int

const (
	// Commit is that of any transaction.
	Commit Kind = iota
	// Point is a restore point.
	Point
	// TwoPhase prepares a transaction, or rolls a prepared one back.
	TwoPhase
	// Tablespace creates one outside the data directory.
	Tablespace
)

// Scanner checks a run of segments that it is shown one after another, and finds their marks. Its zero value starts
// at any segment, and a copy goes on from where the original was.
type Scanner struct {
	// End is the end of the last whole record, or zero.
	End record.LSN

	begun           bool
	start, previous record.LSN // of the current record and the one before. One that began unseen starts at zero.
	left, seen      int        // bytes of the current record
	sum             uint32
	head            [128]byte
}

// SystemID reads the system identifier in a segment's header.
func SystemID(segment []byte) string {
	return strconv.FormatUint(binary.NativeEndian.Uint64(segment[shortPageHeader:]), 10)
}

// Scan reads the segment that starts at a position, or the first part of it. If visit declines a mark, it stops with
// End before that record, and says so.
func (s *Scanner) Scan(at record.LSN, segment []byte, visit func(Mark) bool) (stopped bool, err error) {
	for offset := 0; offset+shortPageHeader < len(segment); offset += pageSize {
		start, page := at+record.LSN(offset), segment[offset:min(offset+pageSize, len(segment))]
		i, ok := s.enter(start, page)
		if !ok {
			return false, fmt.Errorf("%w: the page at %s is out of place", ErrInvalid, start)
		}
		for i < len(page) {
			if s.left == 0 {
				if i+recordHeader > len(page) && len(page) < pageSize {
					return false, nil
				}
				length := int(binary.NativeEndian.Uint32(page[i:]))
				if length == 0 && s.start == 0 && i > longPageHeader {
					return false, nil // the record that began unseen was a switch
				}
				if length < recordHeader {
					return false, fmt.Errorf("%w: there is no record at %s", ErrInvalid, start+record.LSN(i))
				}
				s.start, s.left, s.seen, s.sum = start+record.LSN(i), length, 0, 0
			}
			i = (i + s.take(page[i:]) + 7) &^ 7
			if s.left > 0 || s.start == 0 {
				continue
			}
			if !s.intact() {
				return false, fmt.Errorf("%w: the record at %s fails its checksum", ErrInvalid, s.start)
			}
			end := start + record.LSN(i)
			if mark, is := s.mark(end); is && !visit(mark) {
				return true, nil
			}
			s.previous, s.End = s.start, end
			if info, manager := s.head[16], s.head[17]; manager == managerXLOG && info&0xF0 == xlogSwitch {
				s.End = at + SegmentSize
				return false, nil
			}
		}
	}
	return false, nil
}

// enter checks a page's header against the record that is under way, and gives the header's size.
func (s *Scanner) enter(start record.LSN, page []byte) (size int, ok bool) {
	flags, remaining := binary.NativeEndian.Uint16(page[2:]), 0
	if flags&pageContinues != 0 {
		remaining = int(binary.NativeEndian.Uint32(page[16:]))
	}
	if !s.begun || flags&pageOverwrites != 0 {
		s.begun, s.start, s.left = true, 0, remaining
	}
	if size = shortPageHeader; start%SegmentSize == 0 {
		size = longPageHeader
	}
	return size, record.LSN(binary.NativeEndian.Uint64(page[8:])) == start && remaining == s.left
}

// take consumes what the bytes hold of the current record.
func (s *Scanner) take(part []byte) int {
	part = part[:min(s.left, len(part))]
	if s.seen < len(s.head) {
		copy(s.head[s.seen:], part)
	}
	s.sum = crc32.Update(s.sum, castagnoli, part[min(max(recordHeader-s.seen, 0), len(part)):])
	s.seen, s.left = s.seen+len(part), s.left-len(part)
	return len(part)
}

func (s *Scanner) intact() bool {
	linked := s.previous == 0 || record.LSN(binary.NativeEndian.Uint64(s.head[8:])) == s.previous
	return linked && crc32.Update(s.sum, castagnoli, s.head[:recordCRCAt]) == binary.NativeEndian.Uint32(s.head[recordCRCAt:])
}

func (s *Scanner) mark(end record.LSN) (Mark, bool) {
	switch info, manager := s.head[16]&0xF0, s.head[17]; {
	case manager == managerXLOG && info == xlogRestorePoint:
		name, _, _ := bytes.Cut(s.data()[8:][:pointName], []byte{0})
		return Mark{Kind: Point, Time: timestamp(s.data()), Name: string(name), End: end}, true
	case manager == managerTablespace && info == tablespaceCreate:
		return Mark{Kind: Tablespace, End: end}, s.data()[tablespacePath] != 0
	case manager == managerTransaction:
		switch info & xactOperation {
		case xactCommit, xactCommitPrepared:
			return Mark{Kind: Commit, Time: timestamp(s.data()), End: end}, true
		case xactAbortPrepared:
			return Mark{Kind: TwoPhase, Time: timestamp(s.data()), End: end}, true
		case xactPrepare:
			return Mark{Kind: TwoPhase, Time: timestamp(s.data()[preparedAt:]), End: end}, true
		}
	}
	return Mark{}, false
}

// data is the beginning of the data in a record that refers to no block.
func (s *Scanner) data() []byte {
	data := s.head[recordHeader:]
	if data[0] == blockOrigin {
		data = data[3:]
	}
	if data[0] == blockTopXID {
		data = data[5:]
	}
	if data[0] == blockLongData {
		data = data[3:] // its length takes four bytes, and that of short data one
	}
	return data[2:]
}

func timestamp(data []byte) time.Time {
	return time.UnixMicro(epoch + int64(binary.NativeEndian.Uint64(data))).UTC()
}
