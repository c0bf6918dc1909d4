package archive

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"time"

	"github.com/pgkeel/pgkeel/heal/archiver"
	"github.com/pgkeel/pgkeel/heal/record"
	"github.com/pgkeel/pgkeel/heal/wal"
	"github.com/pgkeel/pgkeel/policy/bucket"
)

// Format is the version of the layout. Every document in it carries the number.
const Format = 1

// partSize is how much of a base backup one object holds. It is a segment's size, so that one buffer suits both.
const partSize = wal.SegmentSize

// folder is a life's, and derives the keys in it.
type folder string

func folderOf(life bucket.Life) folder { return folder(life.String()) }

func (f folder) key(elements ...string) string { return path.Join(string(f), path.Join(elements...)) }

const (
	manifestFile  = "life.json"
	retentionFile = "keep.json"
	headsFolder   = "heads"
	walFolder     = "wal"
	pointsFolder  = "points"
	backupsFolder = "backups"
	baseFolder    = "base"

	tarStream      = "data"
	manifestStream = "manifest"

	// idLayout begins a backup's ID, so that IDs sort by age.
	idLayout = "20060102T150405Z"
	// pointLayout is a restore point's position.
	pointLayout = "%08X%016X"
)

func (f folder) head(timeline record.Term) string {
	return f.key(headsFolder, fmt.Sprintf("%08X.json", timeline))
}

// segment is the key of a segment in a log that ends at a position. If that is within it, only that part is stored.
func (f folder) segment(s wal.Segment, end record.LSN) string {
	name := s.String()
	if end < s.Start+wal.SegmentSize {
		name += fmt.Sprintf(".%06X.partial", uint64(end-s.Start))
	}
	return f.key(walFolder, name[:8], name+".zst")
}

// points is the folder of the restore points with that name, which may be any text, and may be private.
func (f folder) points(name string) string {
	sum := sha256.Sum256([]byte(name))
	return f.key(pointsFolder, fmt.Sprintf("%x", sum[:16]))
}

func (f folder) backup(id string) string { return f.key(backupsFolder, id+".json") }

func (f folder) part(id, stream string, number int) string {
	return f.key(baseFolder, id, fmt.Sprintf("%s.%08d.zst", stream, number))
}

// manifest says what a life is. It is written once.
type manifest struct {
	Format int              `json:"format"`
	Life   bucket.Life      `json:"life"`
	Began  time.Time        `json:"began"`
	Major  int              `json:"major"`
	Parent *archiver.Parent `json:"parent,omitempty"`
}

// head says how far a life's WAL is archived. Each timeline has its own, so that only one primary ever writes it,
// and the highest counts.
type head struct {
	Format  int            `json:"format"`
	History record.History `json:"history"`
	// Runs are oldest first, with a hole between any two. In a life with a parent the first begins at the fork's segment.
	Runs []run `json:"runs"`
	// Written is when a running primary last wrote it.
	Written time.Time `json:"written"`
	// Closed says that the primary had stopped.
	Closed bool `json:"closed,omitempty"`
}

// run is WAL without a gap. It holds every commit from its beginning until a time.
type run struct {
	From  record.LSN `json:"from"`
	To    record.LSN `json:"to"`
	Until time.Time  `json:"until,omitzero"`
}

func (h *head) last() *run { return &h.Runs[len(h.Runs)-1] }

// backup is written when all the parts of a base backup are stored.
type backup struct {
	Format int `json:"format"`
	archiver.Backup
	// ManifestSize is that of PostgreSQL's backup_manifest.
	ManifestSize int64 `json:"manifestSize"`

	folder folder
}

// retention is what pruning remembers.
type retention struct {
	Format int `json:"format"`
	// Keep is in force. A shorter one was first asked for at Shortened.
	Keep      bucket.Keep `json:"keep,omitempty"`
	Shorter   bucket.Keep `json:"shorter,omitempty"`
	Shortened time.Time   `json:"shortened,omitzero"`
	// Floor is the position before which WAL may have been deleted.
	Floor record.LSN `json:"floor,omitempty"`
}

func (a *Archive) write(ctx context.Context, key string, document any) error {
	content, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return a.store.Put(ctx, key, append(content, '\n'))
}

func (a *Archive) read(ctx context.Context, key string, document any) error {
	content, err := a.store.Get(ctx, key)
	if err != nil {
		return err
	}
	var version struct{ Format int }
	if json.Unmarshal(content, &version) == nil && version.Format > Format {
		return archiver.ErrRefused.Errorf("%s is of format %d, which needs a later pgkeel", key, version.Format)
	}
	if version.Format < 1 || json.Unmarshal(content, document) != nil {
		return archiver.ErrDamaged.Errorf("%s in the archive is damaged", key)
	}
	return nil
}
