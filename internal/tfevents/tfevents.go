// Package tfevents writes scalar summaries in TensorBoard's event file format.
package tfevents

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// FileName is a name under which TensorBoard finds an event file.
const FileName = "events.out.tfevents.sketchlab"

// Field numbers in TensorFlow's event.proto and summary.proto.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	summaryValue     = 1
	valueTag         = 1
	valueSimple      = 2
)

// WriteHeader writes the event that starts a file.
func WriteHeader(w io.Writer, wallTime time.Time) error {
	return writeRecord(w, appendBytes(newEvent(wallTime), eventFileVersion, []byte("brain.Event:2")))
}

// WriteScalars writes one event with the values of a step, by tag.
func WriteScalars(w io.Writer, wallTime time.Time, step int, values map[string]float64) error {
	var summary []byte
	for _, tag := range slices.Sorted(maps.Keys(values)) {
		value := appendBytes(nil, valueTag, []byte(tag))
		value = protowire.AppendTag(value, valueSimple, protowire.Fixed32Type)
		value = protowire.AppendFixed32(value, math.Float32bits(float32(values[tag])))
		summary = appendBytes(summary, summaryValue, value)
	}
	event := protowire.AppendTag(newEvent(wallTime), eventStep, protowire.VarintType)
	event = protowire.AppendVarint(event, uint64(step))
	return writeRecord(w, appendBytes(event, eventSummary, summary))
}

func newEvent(wallTime time.Time) []byte {
	event := protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type)
	return protowire.AppendFixed64(event, math.Float64bits(float64(wallTime.UnixMilli())/1e3))
}

func appendBytes(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}

// writeRecord frames data as a TFRecord: length, its checksum, data, its checksum.
func writeRecord(w io.Writer, data []byte) error {
	record := binary.LittleEndian.AppendUint64(nil, uint64(len(data)))
	record = binary.LittleEndian.AppendUint32(record, computeMaskedCRC(record))
	record = append(record, data...)
	record = binary.LittleEndian.AppendUint32(record, computeMaskedCRC(data))
	_, err := w.Write(record)
	return err
}

func computeMaskedCRC(data []byte) uint32 {
	crc := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return (crc>>15 | crc<<17) + 0xa282ead8
}
