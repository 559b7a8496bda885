package weights

import (
	"bytes"
	"cmp"
	"encoding/binary"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"sketchlab/engine"
)

// A safetensors file is the header's length, the header in JSON, and the
// tensors' bytes with no gap between them.
const (
	lengthSize     = 8
	maxHeaderBytes = 100_000_000 // the reference implementation's limit
	metadataKey    = "__metadata__"

	lfsPointerPrefix = "version https://git-lfs"
)

// jsonOptions selects v1 semantics. Checkpoints are compared by their bytes, which depend on
// its sorted keys and escaping, and other writers' headers may have duplicate names.
var jsonOptions = jsonv1.DefaultOptionsV1()

var errLFSPointer = errors.New("a Git LFS pointer, not the weights: run `git lfs pull` in its directory")

var dtypes = map[string]engine.DType{"F32": engine.F32, "BF16": engine.BF16, "F16": engine.F16}

// A headerEntry describes one tensor. Offsets count from the end of the header.
type headerEntry struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// A header describes the tensors of a file.
type header struct {
	entries  map[string]headerEntry
	metadata map[string]string
	body     []byte // the bytes that the offsets refer to
}

// parseHeader reads the header of a whole file and checks it against the file.
func parseHeader(file []byte) (header, error) {
	text, body, err := splitFile(file)
	if err != nil {
		return header{}, err
	}
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields, jsonOptions); err != nil {
		return header{}, fmt.Errorf("corrupt header: %w", err)
	}
	h := header{entries: make(map[string]headerEntry, len(fields)), body: body}
	for name, field := range fields {
		if name == metadataKey {
			err = json.Unmarshal(field, &h.metadata, jsonOptions)
		} else {
			var e headerEntry
			err = json.Unmarshal(field, &e, jsonOptions)
			h.entries[name] = e
		}
		if err != nil {
			return header{}, fmt.Errorf("corrupt header: entry %q: %w", name, err)
		}
	}
	return h, h.checkLayout()
}

// splitFile separates the header from the body. It recognizes a Git LFS pointer.
func splitFile(file []byte) (text, body []byte, err error) {
	switch {
	case bytes.HasPrefix(file, []byte(lfsPointerPrefix)):
		return nil, nil, errLFSPointer
	case len(file) <= lengthSize || file[lengthSize] != '{':
		return nil, nil, errors.New("not a safetensors file")
	}
	n, rest := binary.LittleEndian.Uint64(file), file[lengthSize:]
	switch {
	case n > maxHeaderBytes:
		return nil, nil, fmt.Errorf("the header length is %d bytes, over the limit of %d", n, maxHeaderBytes)
	case n > uint64(len(rest)):
		return nil, nil, errors.New("truncated: the file ends inside its header")
	}
	return rest[:n], rest[n:], nil
}

// checkLayout checks that the tensors tile the body exactly.
func (h header) checkLayout() error {
	names := slices.SortedFunc(maps.Keys(h.entries), func(a, b string) int {
		x, y := h.entries[a].Offsets, h.entries[b].Offsets
		return cmp.Or(slices.Compare(x[:], y[:]), cmp.Compare(a, b))
	})
	end := 0
	for _, name := range names {
		e := h.entries[name]
		if e.Offsets[0] != end || e.Offsets[1] < end {
			return fmt.Errorf("tensor %q: offsets %v do not continue from %d", name, e.Offsets, end)
		}
		if t, ok := dtypes[e.DType]; ok {
			if err := checkSize(t, e.Shape, e.Offsets[1]-end); err != nil {
				return fmt.Errorf("tensor %q: %w", name, err)
			}
		}
		end = e.Offsets[1]
	}
	switch {
	case end > len(h.body):
		return fmt.Errorf("truncated: %d bytes are missing", end-len(h.body))
	case end < len(h.body):
		return fmt.Errorf("%d extra bytes follow the last tensor", len(h.body)-end)
	}
	return nil
}

// checkSize checks that a tensor of the given type and shape takes size bytes.
func checkSize(t engine.DType, shape []int, size int) error {
	expected := t.Size()
	for _, n := range shape {
		if n < 0 || n > 0 && expected > math.MaxInt/n {
			return fmt.Errorf("invalid shape %v", shape)
		}
		expected *= n
	}
	if expected != size {
		return fmt.Errorf("%v of shape %v takes %d bytes, not %d", t, shape, expected, size)
	}
	return nil
}
