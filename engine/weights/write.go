package weights

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"sketchlab/engine"
)

// A Stream is a tensor whose elements are fetched as its file is written, so that
// they need never be in memory all at once.
type Stream struct {
	Type    engine.DType
	Shape   []int
	WriteTo func(io.Writer) error
}

func (s Stream) byteSize() int { return engine.Named{Shape: s.Shape}.Len() * s.Type.Size() }

// Stream returns a stream that writes t.Data without copying it.
func (t Tensor) Stream() Stream {
	return Stream{t.Type, t.Shape, func(w io.Writer) error {
		_, err := w.Write(t.Data)
		return err
	}}
}

// Write replaces the file at path, atomically, by a safetensors file. Equal
// arguments give equal bytes. The tensors are not copied.
func Write(path string, tensors map[string]Tensor, metadata map[string]string) error {
	streams := make(map[string]Stream, len(tensors))
	for name, t := range tensors {
		streams[name] = t.Stream()
	}
	return WriteStreams(path, streams, func() map[string]string { return metadata })
}

// WriteStreams is like [Write]. It calls each stream once: wider types first, and
// otherwise in order of name. It calls metadata before and after the streams, so that
// it can include their checksum; both results must have the same encoded length.
func WriteStreams(path string, streams map[string]Stream, metadata func() map[string]string) error {
	if err := writeSafetensors(path, streams, metadata); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func writeSafetensors(path string, streams map[string]Stream, metadata func() map[string]string) error {
	// With the wider types first, every tensor is aligned.
	names := slices.SortedFunc(maps.Keys(streams), func(a, b string) int {
		return cmp.Or(streams[b].Type.Size()-streams[a].Type.Size(), cmp.Compare(a, b))
	})
	initialHeader, err := encodeHeader(names, streams, metadata())
	if err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if _, err := f.Write(initialHeader); err != nil {
		return err
	}
	for _, name := range names {
		counted := countingWriter{destination: f}
		if err := streams[name].WriteTo(&counted); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		if err := checkSize(streams[name].Type, streams[name].Shape, counted.byteCount); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	finalHeader, err := encodeHeader(names, streams, metadata())
	if err != nil {
		return err
	} else if len(finalHeader) != len(initialHeader) {
		return fmt.Errorf("the metadata changed the header's length from %d to %d bytes", len(initialHeader), len(finalHeader))
	}
	if _, err := f.WriteAt(finalHeader, 0); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// A countingWriter counts the bytes written through it.
type countingWriter struct {
	destination io.Writer
	byteCount   int
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.byteCount += len(p)
	return c.destination.Write(p)
}

// encodeHeader returns all that precedes the tensors, laid out in the order of names.
func encodeHeader(names []string, streams map[string]Stream, metadata map[string]string) ([]byte, error) {
	fields := map[string]any{}
	if len(metadata) > 0 {
		fields[metadataKey] = metadata
	}
	end := 0
	for _, name := range names {
		t := streams[name]
		if name == metadataKey {
			return nil, fmt.Errorf("the tensor name %q is reserved", name)
		}
		shape := append([]int{}, t.Shape...) // a scalar's is [], never null
		fields[name] = headerEntry{t.Type.String(), shape, [2]int{end, end + t.byteSize()}}
		end += t.byteSize()
	}
	text, err := json.Marshal(fields, jsonOptions)
	if err != nil {
		return nil, err
	}
	const cacheLine = 64
	text = append(text, bytes.Repeat([]byte(" "), -(lengthSize+len(text))&(cacheLine-1))...)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), nil
}
