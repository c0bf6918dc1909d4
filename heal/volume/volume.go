// Package volume owns what an agent has on a volume besides PostgreSQL's data: the file in which the member keeps
// its identifier, promise and record, and the one with which it probes the disk.
package volume

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pgkeel/pgkeel/heal/member"
)

const (
	fileName = "member"
	// A slot holds a CRC-32 of the rest, a length, a sequence number, and that many bytes of JSON.
	slotSize   = 512 << 10
	slotHeader = 16
	fileSize   = 2 * slotSize
)

// File is the member's file, locked against any other agent that has the volume mounted. It is allocated once and
// overwritten in place, so a full disk cannot deny a promise, and it has two slots, so a torn write cannot lose the
// one before.
type File struct {
	file     *os.File
	sequence uint64
}

// Open opens the file in that directory and reads it. A volume that has none gets one that holds fresh.
func Open(dir string, fresh member.Volume) (*File, member.Volume, error) {
	path := filepath.Join(dir, fileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path, fresh); err != nil {
			return nil, fresh, err
		}
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, fresh, err
	}
	f := &File{file: file}
	volume, err := f.load()
	if err != nil {
		return nil, fresh, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return f, volume, nil
}

func create(path string, volume member.Volume) error {
	slot, err := encode(volume, 0)
	if err != nil {
		return err
	}
	content := make([]byte, fileSize)
	copy(content, slot)
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	if err := Sync(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

func (f *File) load() (volume member.Volume, err error) {
	if err := unix.Flock(int(f.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return volume, fmt.Errorf("another agent has this volume: %w", err)
	}
	var latest []byte
	for at := int64(0); at < fileSize; at += slotSize {
		slot := make([]byte, slotSize)
		if _, err := f.file.ReadAt(slot, at); err != nil {
			return volume, err
		}
		if content, sequence, ok := decode(slot); ok && sequence >= f.sequence {
			latest, f.sequence = content, sequence
		}
	}
	if latest == nil {
		return volume, errors.New("both copies are damaged")
	}
	if err := json.Unmarshal(latest, &volume); err != nil {
		return volume, err
	}
	if volume.Format > member.VolumeFormat {
		return volume, fmt.Errorf("format %d needs a newer pgkeel", volume.Format)
	}
	// What the last agent wrote may not have reached the disk, and this one is about to vouch for it.
	return volume, f.file.Sync()
}

// Store makes the volume's state durable. It must not be called twice at once.
func (f *File) Store(volume member.Volume) error {
	next := f.sequence + 1
	slot, err := encode(volume, next)
	if err != nil {
		return err
	}
	if err := overwrite(f.file, slot, int64(next%2)*slotSize); err != nil {
		return err
	}
	f.sequence = next
	return nil
}

// Close releases the volume.
func (f *File) Close() error { return f.file.Close() }

func encode(volume member.Volume, sequence uint64) ([]byte, error) {
	content, err := json.Marshal(volume)
	if err != nil {
		return nil, err
	}
	if len(content) > slotSize-slotHeader {
		return nil, fmt.Errorf("the record and the parameters take %d bytes, and %d fit", len(content), slotSize-slotHeader)
	}
	slot := append(make([]byte, slotHeader), content...)
	binary.BigEndian.PutUint32(slot[4:], uint32(len(content)))
	binary.BigEndian.PutUint64(slot[8:], sequence)
	binary.BigEndian.PutUint32(slot, crc32.ChecksumIEEE(slot[4:]))
	return slot, nil
}

func decode(slot []byte) (content []byte, sequence uint64, ok bool) {
	end := slotHeader + int(binary.BigEndian.Uint32(slot[4:]))
	if end > len(slot) || binary.BigEndian.Uint32(slot) != crc32.ChecksumIEEE(slot[4:end]) {
		return nil, 0, false
	}
	return slot[slotHeader:end], binary.BigEndian.Uint64(slot[8:]), true
}
