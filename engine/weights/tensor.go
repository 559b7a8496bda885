// Package weights reads and writes safetensors checkpoints, and reads PyTorch's.
//
// Files are memory-mapped, so opening a checkpoint costs only its headers, and
// tensors stay in their stored type.
package weights

import (
	"encoding/binary"
	"unsafe"

	"sketchlab/engine"
)

// A Tensor is an array of little-endian elements in row-major order.
type Tensor struct {
	Type  engine.DType
	Shape []int
	Data  []byte
}

// FromFloat32s returns an F32 tensor that shares v's memory.
func FromFloat32s(shape []int, v []float32) Tensor {
	return Tensor{engine.F32, shape, asBytes(v)}
}

// Downcast returns a tensor of type t with the elements nearest to v's. An F32 one
// shares v's memory.
func Downcast(t engine.DType, shape []int, v []float32) Tensor {
	if t == engine.F32 {
		return FromFloat32s(shape, v)
	}
	data := make([]byte, 2*len(v))
	for i, x := range v {
		binary.LittleEndian.PutUint16(data[2*i:], t.Downcast(x))
	}
	return Tensor{t, shape, data}
}

// Float32s returns a copy of t's elements, upcast to float32.
func (t Tensor) Float32s() []float32 {
	v := make([]float32, len(t.Data)/t.Type.Size())
	if t.Type == engine.F32 {
		copy(asBytes(v), t.Data)
		return v
	}
	for i := range v {
		v[i] = t.Type.Upcast(binary.LittleEndian.Uint16(t.Data[2*i:]))
	}
	return v
}

// asBytes views v's memory. Like the kernels, it assumes a little-endian host.
func asBytes(v []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), 4*len(v))
}
