package wire

import (
	"fmt"
	"iter"
	"strings"
	"unsafe"

	"sketchlab/engine"
	"sketchlab/engine/picture"
)

// AsBytes reinterprets v without copying. Every supported machine is little-endian.
func AsBytes(v []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), 4*len(v))
}

// AsFloats is the inverse of [AsBytes], and returns nil if b is empty. A decoded field is a
// separate allocation, and so is aligned.
func AsFloats(b []byte) []float32 {
	if len(b) < 4 {
		return nil
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&b[0])), len(b)/4)
}

// NewMatrix returns a message that shares m's memory.
func NewMatrix(m engine.Matrix) *Matrix {
	return &Matrix{Rows: int32(m.Rows), Cols: int32(m.Cols), Data: AsBytes(m.Data)}
}

// ToEngine returns a matrix that shares m's memory.
func (m *Matrix) ToEngine() engine.Matrix {
	return engine.Matrix{Rows: int(m.GetRows()), Cols: int(m.GetCols()), Data: AsFloats(m.GetData())}
}

// NewMatrices applies [NewMatrix] to each matrix.
func NewMatrices(matrices []engine.Matrix) []*Matrix { return mapSlice(matrices, NewMatrix) }

// ToEngineMatrices is the inverse of [NewMatrices].
func ToEngineMatrices(matrices []*Matrix) []engine.Matrix {
	return mapSlice(matrices, (*Matrix).ToEngine)
}

// NewPictures returns messages that share the images' memory.
func NewPictures(images []*picture.RGB) []*Picture {
	return mapSlice(images, func(p *picture.RGB) *Picture {
		return &Picture{Width: int32(p.Width), Height: int32(p.Height), Rgb: p.Pix}
	})
}

// ToEngineImages is the inverse of [NewPictures].
func ToEngineImages(images []*Picture) []*picture.RGB {
	return mapSlice(images, func(p *Picture) *picture.RGB {
		return &picture.RGB{Width: int(p.Width), Height: int(p.Height), Pix: p.Rgb}
	})
}

func mapSlice[A, B any](items []A, convert func(A) B) (converted []B) {
	for _, a := range items {
		converted = append(converted, convert(a))
	}
	return converted
}

// ToValidUTF8 replaces invalid bytes in s, which protobuf rejects in a string field.
func ToValidUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// NewValue wraps a bool, an int, a float64 or a string.
func NewValue(v any) (*Value, error) {
	switch v := v.(type) {
	case bool:
		return &Value{Type: &Value_Flag{v}}, nil
	case int:
		return &Value{Type: &Value_Integer{int64(v)}}, nil
	case float64:
		return &Value{Type: &Value_Number{v}}, nil
	case string:
		return &Value{Type: &Value_Text{ToValidUTF8(v)}}, nil
	}
	return nil, fmt.Errorf("%T is not bool, int, float64 or string", v)
}

// ToAny is the inverse of [NewValue], and nil if v is empty.
func (v *Value) ToAny() any {
	switch v := v.GetType().(type) {
	case *Value_Flag:
		return v.Flag
	case *Value_Integer:
		return int(v.Integer)
	case *Value_Number:
		return v.Number
	case *Value_Text:
		return v.Text
	}
	return nil
}

// maxMessageBytes is the size in bytes at which a batch is split: far below gRPC's
// limit of 2 GiB, and small enough that a message's copies cost little memory.
const maxMessageBytes = 16 << 20

// SplitBatch splits items [0, count) into ranges [start, end) of about maxMessageBytes, given
// each item's size in bytes. An item is never split.
func SplitBatch(count int, size func(i int) int) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start, total := 0, 0
		for i := range count {
			total += size(i)
			if total >= maxMessageBytes || i == count-1 {
				if !yield(start, i+1) {
					return
				}
				start, total = i+1, 0
			}
		}
	}
}
