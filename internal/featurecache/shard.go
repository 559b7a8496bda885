package featurecache

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"unsafe"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A shard is a file of records, each a header and then float32 features. Only
// the process that created a shard appends to it.
//
// A header is the image's key and seven little-endian uint32s: the pooled
// length, rows, columns, grid rows, grid columns, the CRC of the features, and
// the CRC of the header up to there.
const headerSize = len(picture.Key{}) + 7*4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A recordKey identifies one image's features at one pooled length.
type recordKey struct {
	image  picture.Key
	tokens int
}

// A record locates the features of one recordKey in a shard.
type record struct {
	shard      *os.File
	offset     int64
	rows, cols int
	grid       plugins.Grid
	checksum   uint32
}

// appendRecord appends a record's header and features to buf.
func appendRecord(buf []byte, key recordKey, f plugins.Features) []byte {
	start, data := len(buf), asBytes(f.Tokens.Data)
	buf = append(buf, key.image[:]...)
	for _, n := range []int{key.tokens, f.Tokens.Rows, f.Tokens.Cols, f.Grid.Rows, f.Grid.Cols} {
		buf = binary.LittleEndian.AppendUint32(buf, uint32(n))
	}
	buf = binary.LittleEndian.AppendUint32(buf, crc32.Checksum(data, castagnoli))
	buf = binary.LittleEndian.AppendUint32(buf, crc32.Checksum(buf[start:], castagnoli))
	return append(buf, data...)
}

// parseHeader parses header, read at offset in shard, and reports whether its checksum is
// valid.
func parseHeader(header []byte, shard *os.File, offset int64) (recordKey, record, bool) {
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(header[len(picture.Key{})+4*i:]) }
	key := recordKey{picture.Key(header), int(field(0))}
	r := record{
		shard: shard, offset: offset + int64(headerSize),
		rows: int(field(1)), cols: int(field(2)),
		grid:     plugins.Grid{Rows: int(field(3)), Cols: int(field(4))},
		checksum: field(5),
	}
	return key, r, field(6) == crc32.Checksum(header[:headerSize-4], castagnoli)
}

// endOffset returns the offset of the next record.
func (r record) endOffset() int64 { return r.offset + 4*int64(r.rows)*int64(r.cols) }

// readFeatures returns the record's features, and false if they are corrupt or truncated.
func (r record) readFeatures() (plugins.Features, bool) {
	m := engine.NewMatrix(r.rows, r.cols)
	data := asBytes(m.Data)
	_, err := r.shard.ReadAt(data, r.offset)
	return plugins.Features{Tokens: m, Grid: r.grid}, err == nil && crc32.Checksum(data, castagnoli) == r.checksum
}

// scanShard adds a shard's records to index, up to the first that has a corrupt header
// or is incomplete.
func scanShard(shard *os.File, index map[recordKey][]record) {
	info, err := shard.Stat()
	if err != nil {
		return
	}
	header := make([]byte, headerSize)
	for offset := int64(0); ; {
		if _, err := shard.ReadAt(header, offset); err != nil {
			return
		}
		key, r, valid := parseHeader(header, shard, offset)
		if !valid || 4*float64(r.rows)*float64(r.cols) > float64(info.Size()-r.offset) { // the product may overflow an int64
			return
		}
		index[key] = append(index[key], r)
		offset = r.endOffset()
	}
}

func asBytes(v []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), 4*len(v))
}
