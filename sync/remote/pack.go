package remote

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// overhead is charged for each object, so that a flood of empty ones meets the limit too.
const overhead = 200

// item is a Git object.
type item struct {
	kind plumbing.ObjectType
	data []byte
}

func (i item) encoded() plumbing.EncodedObject {
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(i.kind)
	_, _ = encoded.Write(i.data) // memory takes every write
	return encoded
}

// pack is new objects on top of a known commit. go-git's parser is not used to read one, because it learns the
// size of an object only by holding it.
type pack struct {
	known   *Snapshot
	objects map[plumbing.Hash]item
	// filtered says that a missing file is one that is too large to be read.
	filtered    bool
	size, limit int64
}

func newPack(known *Snapshot, limit int64) *pack {
	return &pack{known: known, objects: map[plumbing.Hash]item{}, limit: limit}
}

func (p *pack) find(hash plumbing.Hash) (item, bool) {
	if found, ok := p.objects[hash]; ok {
		return found, true
	}
	found, ok := p.known.objects[hash]
	return found, ok
}

func (p *pack) put(object item) plumbing.Hash {
	hash := plumbing.ComputeHash(object.kind, object.data)
	p.objects[hash] = object
	return hash
}

func (p *pack) charge(size uint64) error {
	if left := p.limit - p.size - overhead; left < 0 || size > uint64(left) {
		return tooLarge(p.limit)
	}
	p.size += int64(size) + overhead
	return nil
}

// ErrPastLimits marks a commit that is not worth fetching again.
var ErrPastLimits = errors.New("the commit is past pgkeel's limits")

func tooLarge(limit int64) error {
	return fmt.Errorf("%w: its files add up to more than %d MiB", ErrPastLimits, limit>>20)
}

// delta is an object that is written as the difference from another.
type delta struct {
	*packfile.ObjectHeader
	data []byte
}

func (p *pack) read(stream io.Reader) error {
	scanner := packfile.NewScanner(stream)
	_, count, err := scanner.Header()
	if err != nil {
		return damaged(err)
	}
	at := map[int64]plumbing.Hash{}
	var deltas []delta
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return damaged(err)
		}
		if err := p.charge(uint64(header.Length)); err != nil {
			return err
		}
		// The scanner refuses an object that is longer than its header says.
		data := bytes.NewBuffer(make([]byte, 0, header.Length))
		if _, _, err := scanner.NextObject(struct{ io.Writer }{data}); err != nil {
			return damaged(err)
		}
		if header.Type.IsDelta() {
			deltas = append(deltas, delta{header, data.Bytes()})
		} else {
			at[header.Offset] = p.put(item{header.Type, data.Bytes()})
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return damaged(err)
	}
	return p.resolve(deltas, at)
}

func damaged(err error) error { return fmt.Errorf("the pack is cut short or damaged: %w", err) }

// maxRounds bounds the passes over deltas that come before their bases. Git itself writes none such.
const maxRounds = 100

func (p *pack) resolve(deltas []delta, at map[int64]plumbing.Hash) error {
	for round := 0; len(deltas) > 0; round++ {
		if round == maxRounds {
			return damaged(errors.New("a delta has no base"))
		}
		var waiting []delta
		for _, d := range deltas {
			if d.Type == plumbing.OFSDeltaObject {
				d.Reference = at[d.OffsetReference]
			}
			base, ok := p.find(d.Reference)
			if !ok {
				waiting = append(waiting, d)
				continue
			}
			// A delta opens with the size of its base and that of its result.
			_, skip := binary.Uvarint(d.data)
			size, read := binary.Uvarint(d.data[max(skip, 0):])
			if skip <= 0 || read <= 0 {
				return damaged(packfile.ErrInvalidDelta)
			}
			if err := p.charge(size); err != nil {
				return err
			}
			data, err := packfile.PatchDelta(base.data, d.data)
			if err != nil {
				return damaged(err)
			}
			at[d.Offset] = p.put(item{base.kind, data})
		}
		deltas = waiting
	}
	return nil
}
