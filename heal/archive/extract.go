package archive

import (
	"archive/tar"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/pgkeel/pgkeel/heal/archiver"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// listed is a file in PostgreSQL's backup_manifest. A name that is not UTF-8 comes in hex.
type listed struct {
	Path     string
	Encoded  string `json:"Encoded-Path"`
	Size     int64
	Checksum string
}

// extraction unpacks a base backup. The manifest lists the files in the order of the tar, so both are read in step
// and any number of files takes no memory.
type extraction struct {
	dir            string
	data, manifest *partReader
	listing        *json.Decoder
	buffer         []byte
	meter          *meter
}

func (a *Archive) extract(ctx context.Context, b backup, dir string, m *meter) error {
	stream := func(name string, size int64) *partReader {
		return a.readParts(ctx, size, func(number int) string { return b.folder.part(b.ID, name, number) })
	}
	e := extraction{dir: dir, data: stream(tarStream, b.Size), manifest: stream(manifestStream, b.ManifestSize), buffer: make([]byte, 256<<10), meter: m}
	defer e.data.stop()
	defer e.manifest.stop()
	if err := e.findListing(); err != nil {
		return e.manifest.blame(err)
	}
	for files := tar.NewReader(e.data); ; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF) && !e.listing.More():
			return nil
		case err != nil:
			return e.data.blame(err)
		case !filepath.IsLocal(header.Name):
			return e.data.blame(fmt.Errorf("%q lies outside the data directory", header.Name))
		case header.Typeflag == tar.TypeDir:
			err = os.MkdirAll(filepath.Join(dir, header.Name), 0o700)
		case header.Typeflag == tar.TypeReg:
			err = e.file(header, files)
		default:
			return e.data.blame(fmt.Errorf("%q is neither a file nor a directory", header.Name))
		}
		if err != nil {
			return err
		}
	}
}

func (e *extraction) findListing() error {
	e.listing = json.NewDecoder(e.manifest)
	for {
		token, err := e.listing.Token()
		if err != nil || token == json.Delim('[') { // Files is the first list
			return err
		}
	}
}

func (e *extraction) file(header *tar.Header, content io.Reader) error {
	var want listed
	if err := e.listing.Decode(&want); err != nil {
		return e.manifest.blame(err)
	}
	file, err := os.OpenFile(filepath.Join(e.dir, header.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	sum, err := e.copy(file, content, header.Size)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	named := want.Path == header.Name || want.Encoded == hex.EncodeToString([]byte(header.Name))
	if !named || want.Size != header.Size || want.Checksum != hex.EncodeToString(binary.NativeEndian.AppendUint32(nil, sum)) {
		return archiver.ErrDamaged.Errorf("the backup is damaged: %q does not match its manifest", header.Name)
	}
	return nil
}

func (e *extraction) copy(file *os.File, content io.Reader, size int64) (sum uint32, err error) {
	for written := int64(0); written < size; {
		chunk := e.buffer[:min(size-written, int64(len(e.buffer)))]
		if _, err := io.ReadFull(content, chunk); err != nil {
			return 0, e.data.blame(err)
		}
		if _, err := file.Write(chunk); err != nil {
			return 0, err
		}
		if written += int64(len(chunk)); written%writeBehind == 0 {
			startWriting(file, written-writeBehind, writeBehind)
		}
		sum = crc32.Update(sum, castagnoli, chunk)
		e.meter.show(archiver.Copying, e.data.fetched, e.data.size)
	}
	return sum, nil
}

// writeBehind is the step in which a large file is handed to the disk, which then works while the rest arrives.
const writeBehind = 8 << 20
