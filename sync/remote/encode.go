package remote

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// encode writes the draft as a pack. Each commit rewrites a directory that may list a whole fleet, so a directory
// is written as the difference from its version before. go-git's encoder would have to search for that.
func (d *draft) encode() *bytes.Buffer {
	out := bytes.NewBuffer(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(d.written))))
	compressor := zlib.NewWriter(nil)
	for _, w := range d.written {
		object, base := d.objects[w.hash], []byte(nil)
		if !w.base.IsZero() {
			object, base = item{plumbing.REFDeltaObject, packfile.DiffDelta(d.objects[w.base].data, object.data)}, w.base[:]
		}
		// The first byte holds the kind and four bits of the size, and says whether more of that follow.
		first, rest := byte(object.kind)<<4|byte(len(object.data)&15), uint64(len(object.data)>>4)
		if rest == 0 {
			out.WriteByte(first)
		} else {
			out.Write(binary.AppendUvarint([]byte{first | 0x80}, rest))
		}
		out.Write(base)
		// A buffer takes every write.
		compressor.Reset(out)
		_, _ = compressor.Write(object.data)
		_ = compressor.Close()
	}
	out.Write(new(sha1.Sum(out.Bytes()))[:])
	return out
}
