package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"
)

// JPEG markers (ITU T.81, table B.1).
const (
	markerSOF0 = 0xc0
	markerSOF1 = 0xc1
	markerSOF2 = 0xc2 // progressive
	markerDHT  = 0xc4
	markerRST0 = 0xd0
	markerRST7 = 0xd7
	markerEOI  = 0xd9
	markerSOS  = 0xda
	markerDRI  = 0xdd
)

// removeRestarts returns a JPEG file with the same coefficients as data, in which no scan of a
// single component with several blocks per MCU has restart markers.
//
// In such a scan the restart interval counts blocks (T.81, A.2.2), but image/jpeg counts the
// frame's MCUs and then rejects the file. Every progressive 4:2:0 file has such scans. Corrupt data
// is returned unchanged, for the decoder to report.
func removeRestarts(data []byte, size image.Point) []byte {
	if !bytes.Contains(data, []byte{0xff, markerDRI, 0, 4}) {
		return data
	}
	f := jpegFrame{size: size}
	output, rest := slices.Clone(data[:2]), data[2:]
	for {
		rest = rest[findMarker(rest):]
		if len(rest) < 4 || rest[1] == markerEOI {
			return append(output, rest...)
		}
		marker, end := rest[1], 2+int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			return data
		}
		payload, ok := rest[4:end], true
		if marker == markerSOS {
			end += findMarker(rest[end:])
		}
		segment := rest[:end]
		switch marker {
		case markerSOF0, markerSOF1, markerSOF2:
			ok = f.readComponents(payload)
			f.progressive = marker == markerSOF2
		case markerDHT:
			ok = f.readTables(payload)
		case markerDRI:
			f.restartInterval = payload
			ok = len(payload) == 2
		case markerSOS:
			segment, ok = f.rewriteScan(segment, payload)
		}
		if !ok {
			return data
		}
		output, rest = append(output, segment...), rest[end:]
	}
}

// findMarker returns the index of the first marker other than RSTn, or len(data).
func findMarker(data []byte) int {
	for i := 1; i < len(data); i++ {
		if data[i-1] == 0xff && data[i] != 0 && data[i] != 0xff && !isRestart(data[i]) {
			return i - 1
		}
	}
	return len(data)
}

func isRestart(marker byte) bool { return markerRST0 <= marker && marker <= markerRST7 }

func appendSegment(output []byte, marker byte, payload []byte) []byte {
	output = binary.BigEndian.AppendUint16(append(output, 0xff, marker), uint16(len(payload)+2))
	return append(output, payload...)
}

// A jpegFrame is the state that the segments before a scan define.
type jpegFrame struct {
	size            image.Point
	progressive     bool
	restartInterval []byte            // the payload of the last DRI segment
	tables          [256]huffmanTable // by class<<4 | destination
	// nonzero has an entry for each component whose scans are rewritten, by its ID: for each block, a
	// bit for each coefficient that earlier scans made nonzero.
	nonzero map[byte][]uint64
}

func (f *jpegFrame) readComponents(payload []byte) (ok bool) {
	const headerSize, maxComponents = 6, 4
	if f.nonzero != nil || len(payload) < headerSize || len(payload)%3 != 0 || len(payload) > headerSize+3*maxComponents {
		return false
	}
	factors, largest := map[byte]image.Point{}, image.Pt(1, 1)
	for component := range slices.Chunk(payload[headerSize:], 3) {
		factor := image.Pt(int(component[1]>>4), int(component[1]&15))
		factors[component[0]] = factor
		largest = image.Pt(max(largest.X, factor.X), max(largest.Y, factor.Y))
	}
	f.nonzero = map[byte][]uint64{}
	for id, factor := range factors {
		if len(factors) > 1 && factor.X*factor.Y > 1 {
			columns := (f.size.X*factor.X-1)/(8*largest.X) + 1
			rows := (f.size.Y*factor.Y-1)/(8*largest.Y) + 1
			f.nonzero[id] = make([]uint64, columns*rows)
		}
	}
	return true
}

func (f *jpegFrame) readTables(payload []byte) (ok bool) {
	for len(payload) >= tableHeaderSize {
		end := tableHeaderSize
		for _, count := range payload[1:tableHeaderSize] {
			end += int(count)
		}
		if end > len(payload) {
			return false
		}
		f.tables[payload[0]], payload = payload[:end], payload[end:]
	}
	return len(payload) == 0
}

// rewriteScan returns the segments that replace a scan, whose SOS payload is header. They restore
// the restart interval and the DC table, which later scans may use.
func (f *jpegFrame) rewriteScan(scan, header []byte) (segments []byte, ok bool) {
	const singleComponentSize = 6
	if len(header) != singleComponentSize || f.nonzero[header[1]] == nil {
		return scan, true
	}
	t := scanTranscoder{dcTable: f.tables[header[2]>>4], acTable: f.tables[0x10|header[2]&15], last: 63}
	if f.progressive {
		t.first, t.last, t.refinement = int(header[3]), min(int(header[4]), 63), header[5]>>4 != 0
	}
	interval := 0
	if f.restartInterval != nil {
		interval = int(binary.BigEndian.Uint16(f.restartInterval))
	}
	headerEnd := 4 + len(header)
	entropyData, ok := t.transcode(scan[headerEnd:], f.nonzero[header[1]], interval)
	if !ok || interval == 0 { // without restarts the pass only updated nonzero
		return scan, ok
	}
	segments = appendSegment(segments, markerDRI, []byte{0, 0})
	if t.hasDCDifferences() {
		segments = appendSegment(segments, markerDHT, newFlatDCTable(t.dcTable[0]))
	}
	segments = slices.Concat(segments, scan[:headerEnd], entropyData)
	if t.hasDCDifferences() {
		segments = appendSegment(segments, markerDHT, t.dcTable)
	}
	return appendSegment(segments, markerDRI, f.restartInterval), true
}
