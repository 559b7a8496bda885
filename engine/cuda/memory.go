//go:build gpu

package cuda

import (
	"encoding/binary"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

type buffer struct {
	block
	owner *Backend
	// hostData holds the elements until a kernel first reads them, so that weights that
	// are unused, or only copied to their float32 master copies, take no device memory.
	hostData []byte
	copies   []*operandCopy
}

func (buf *buffer) Free() {
	if b := buf.owner; b != nil && !b.closed && buf.ptr != null {
		if len(b.transfers) > 0 { // pending transfers may use f
			b.beginCall().endCall()
		}
		for len(buf.copies) > 0 {
			b.dropCopy(buf.copies[0])
		}
		b.pool.returnBlock(buf.block)
		if b.pool.exceedsIdleLimit() {
			_ = b.tryCall(b.releaseIdleBlocks) // a device error also fails the next call
		}
	}
	*buf = buffer{}
}

// New implements [engine.Memory].
func (b *Backend) New(rows, cols int) engine.Tensor {
	defer b.beginCall().endCall()
	t := engine.Tensor{Buffer: &buffer{block: b.allocateBlock(4 * rows * cols), owner: b}, Rows: rows, Cols: cols}
	b.Clear(t)
	return t
}

// newTemporary returns an uninitialized tensor that is valid until the current call ends.
func (b *Backend) newTemporary(rows, cols int) engine.Tensor {
	return engine.Tensor{Buffer: &buffer{block: block{ptr: b.allocateScratch(4 * rows * cols)}, owner: b}, Rows: rows, Cols: cols}
}

// Wrap implements [engine.Memory]. The elements keep their type on the device.
func (b *Backend) Wrap(t engine.DType, rows, cols int, data []byte) engine.Tensor {
	return engine.Tensor{Buffer: &buffer{owner: b, hostData: data[:rows*cols*t.Size()]}, Rows: rows, Cols: cols, Type: t}
}

// Write implements [engine.Memory].
func (b *Backend) Write(dst engine.Tensor, src []float32) {
	defer b.beginCall().endCall()
	b.upload(b.prepareOutput(dst), asBytes(src[:dst.Len()]))
}

// Read implements [engine.Memory].
func (b *Backend) Read(dst []float32, src engine.Tensor) {
	dst = dst[:src.Len()]
	data := getHostData(src)
	switch {
	case data != nil && src.Type == engine.F32:
		copy(asBytes(dst), data)
	case data != nil:
		for i := range dst {
			dst[i] = src.Type.Upcast(binary.LittleEndian.Uint16(data[2*i:]))
		}
	default:
		defer b.beginCall().endCall()
		b.download(asBytes(dst), b.getF32Address(b.upcastTensor(src)))
	}
}

// upcastTensor returns t as float32, valid until the current call ends.
func (b *Backend) upcastTensor(t engine.Tensor) engine.Tensor {
	if t.Type == engine.F32 {
		return t
	}
	upcast := b.newTemporary(t.Rows, t.Cols)
	b.Copy(upcast, t)
	return upcast
}

// Clear implements [engine.Memory].
func (b *Backend) Clear(dst engine.Tensor) {
	defer b.beginCall().endCall()
	b.clearBytes(b.prepareOutput(dst), 4*dst.Len())
}

func (b *Backend) clearBytes(ptr cu.DevicePtr, size int) {
	if size > 0 {
		b.checkError("clearing memory", cu.MemsetD8Async(ptr, 0, int64(size), b.stream))
	}
}

// getHostData returns the elements of a wrapped tensor that is not yet uploaded, or nil.
func getHostData(t engine.Tensor) []byte {
	if buf, ok := t.Buffer.(*buffer); ok && buf.hostData != nil {
		return buf.hostData[t.Offset*t.Type.Size():][:t.Len()*t.Type.Size()]
	}
	return nil
}

// getAddress returns the device address of a tensor of any type, uploading it if necessary.
func (b *Backend) getAddress(t engine.Tensor) cu.DevicePtr {
	if !t.Exists() {
		return null
	}
	buf := t.Buffer.(*buffer)
	if buf.owner != b {
		panic("cuda: the tensor was freed or belongs to another backend")
	}
	if buf.hostData != nil {
		buf.block = b.allocateBlock(len(buf.hostData))
		b.upload(buf.ptr, buf.hostData)
		buf.hostData = nil
	}
	return buf.ptr + cu.DevicePtr(t.Offset*t.Type.Size())
}

func (b *Backend) getF32Address(t engine.Tensor) cu.DevicePtr {
	if t.Type != engine.F32 {
		panic("cuda: got a " + t.Type.String() + " tensor, expected float32")
	}
	return b.getAddress(t)
}

// prepareOutput invalidates the operand copies of t, which is about to be written, and returns its address.
func (b *Backend) prepareOutput(t engine.Tensor) cu.DevicePtr {
	if t.Exists() {
		b.invalidateCopies(t)
	}
	return b.getF32Address(t)
}
