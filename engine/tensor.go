// Package engine defines tensors and the kernels that a backend provides.
//
// Models do not call kernels. They are written once against package nn, whose executor runs them on
// any [Backend].
package engine

import (
	"fmt"
	"slices"
)

// DType is a tensor's element type. Only frozen weights have a type other than F32, and all
// accumulation is in float32.
type DType uint8

// The element types.
const (
	F32 DType = iota
	BF16
	F16
)

// Size returns the element size in bytes.
func (t DType) Size() int {
	if t == F32 {
		return 4
	}
	return 2
}

// String returns the type's name as safetensors spells it.
func (t DType) String() string { return [...]string{"F32", "BF16", "F16"}[t] }

// A Buffer is memory that only the backend that allocated it can access.
type Buffer interface {
	// Free releases the memory. No tensor in it may be used afterwards.
	Free()
}

// A Tensor is a dense row-major matrix inside a buffer. The zero Tensor denotes an absent optional
// argument.
type Tensor struct {
	Buffer     Buffer
	Offset     int // in elements
	Rows, Cols int
	Type       DType
}

// Exists reports whether t is not the zero Tensor.
func (t Tensor) Exists() bool { return t.Buffer != nil }

// Len returns the number of elements.
func (t Tensor) Len() int { return t.Rows * t.Cols }

// Slice returns rows [start, end) of t, sharing its memory.
func (t Tensor) Slice(start, end int) Tensor {
	return t.View(start*t.Cols, end-start, t.Cols)
}

// View returns the [rows, cols] matrix that starts offset elements into t.
func (t Tensor) View(offset, rows, cols int) Tensor {
	if offset < 0 || rows < 0 || offset+rows*cols > t.Len() {
		panic(fmt.Sprintf("engine: view [%d, %d] at %d is outside a [%d, %d] tensor", rows, cols, offset, t.Rows, t.Cols))
	}
	return Tensor{t.Buffer, t.Offset + offset, rows, cols, t.Type}
}

// Free releases the whole buffer that backs t, if any.
func (t Tensor) Free() {
	if t.Exists() {
		t.Buffer.Free()
	}
}

// A Matrix is a dense row-major float32 matrix in the host's memory.
type Matrix struct {
	Rows, Cols int
	Data       []float32
}

// NewMatrix returns a matrix of zeros.
func NewMatrix(rows, cols int) Matrix {
	return Matrix{rows, cols, make([]float32, rows*cols)}
}

// Row returns row i, sharing m's memory.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.Cols : (i+1)*m.Cols : (i+1)*m.Cols] }

// Slice returns rows [start, end), sharing m's memory.
func (m Matrix) Slice(start, end int) Matrix {
	return Matrix{end - start, m.Cols, m.Data[start*m.Cols : end*m.Cols : end*m.Cols]}
}

// Append appends whole rows, given in row-major order, to m.
func (m *Matrix) Append(rows []float32) {
	if len(rows) > 0 {
		m.Data = append(m.Data, rows...)
		m.Rows = len(m.Data) / m.Cols
	}
}

// Reset empties m and keeps its column count and capacity.
func (m *Matrix) Reset() { m.Rows, m.Data = 0, m.Data[:0] }

// Resize gives m a new shape and unspecified contents, reusing its memory.
func (m *Matrix) Resize(rows, cols int) {
	*m = Matrix{rows, cols, slices.Grow(m.Data[:0], rows*cols)[:rows*cols]}
}

// A Named is the name and shape of one tensor of a model.
type Named struct {
	Name  string
	Shape []int
}

// Len returns the number of elements.
func (n Named) Len() int {
	elements := 1
	for _, dim := range n.Shape {
		elements *= dim
	}
	return elements
}
