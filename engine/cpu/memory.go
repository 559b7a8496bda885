package cpu

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"sketchlab/engine"
)

// mmapThreshold is the size in bytes from which a buffer is allocated outside Go's heap. The
// garbage collector's target scales with the live heap, which must therefore exclude the model.
const mmapThreshold = 1 << 20

type buffer struct {
	data  []byte
	owner *Backend // if data is a mapping
}

func (b *buffer) Free() {
	if b.owner != nil {
		delete(b.owner.mappings, b)
		_ = unix.Munmap(b.data) // fails only for memory that is not a mapping
	}
	*b = buffer{}
}

// New implements [engine.Memory].
func (b *Backend) New(rows, cols int) engine.Tensor {
	size := 4 * rows * cols
	if size < mmapThreshold {
		return b.Wrap(engine.F32, rows, cols, asBytes(allocateAligned(rows*cols)))
	}
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic(fmt.Errorf("allocating %d MiB: %w", size>>20, err))
	}
	useHugePages(data)
	mapping := &buffer{data, b}
	b.mappings[mapping] = true
	return engine.Tensor{Buffer: mapping, Rows: rows, Cols: cols}
}

// Wrap implements [engine.Memory]. It copies nothing.
func (b *Backend) Wrap(t engine.DType, rows, cols int, data []byte) engine.Tensor {
	return engine.Tensor{Buffer: &buffer{data: data[:rows*cols*t.Size()]}, Rows: rows, Cols: cols, Type: t}
}

// Write implements [engine.Memory].
func (b *Backend) Write(dst engine.Tensor, src []float32) { copy(viewFloats(dst), src[:dst.Len()]) }

// Read implements [engine.Memory].
func (b *Backend) Read(dst []float32, src engine.Tensor) {
	b.kernels.convertToFloat32(dst[:src.Len()], src.Type, viewBytes(src))
}

// Data returns the memory that backs t, so that it can be saved without a copy.
func (b *Backend) Data(t engine.Tensor) []byte { return viewBytes(t) }

// Copy implements [engine.Memory].
func (b *Backend) Copy(dst, src engine.Tensor) {
	if dst.Buffer != src.Buffer || dst.Offset != src.Offset {
		b.Read(viewFloats(dst), src)
	}
}

// Clear implements [engine.Memory].
func (b *Backend) Clear(dst engine.Tensor) {
	b.pool.runRanges(dst.Len(), 1, func(_ *worker, start, end int) { clear(viewFloats(dst)[start:end]) })
}

// CopyRows implements [engine.Backend].
func (b *Backend) CopyRows(dst, src engine.Tensor, copies []engine.RowCopy, add bool) {
	checkShapes(makeShape(src.Rows, dst.Cols), src)
	for _, m := range copies {
		to, from := viewFloats(dst.Slice(m.To, m.To+m.Rows)), src.Slice(m.From, m.From+m.Rows)
		if add {
			b.kernels.add(to, to, viewFloats(from))
		} else {
			b.Read(to, from)
		}
	}
}

func viewBytes(t engine.Tensor) []byte {
	return sliceBuffer(t.Buffer, t.Offset, t.Rows*t.Cols, t.Type.Size())
}

func viewFloats(t engine.Tensor) []float32 {
	if t.Type != engine.F32 {
		panic("cpu: got a 16-bit tensor, expected float32")
	}
	return asFloats(sliceBuffer(t.Buffer, t.Offset, t.Rows*t.Cols, 4))
}

// sliceBuffer takes a tensor's fields, because copying the whole struct stalls the CPU pipeline.
func sliceBuffer(b engine.Buffer, offset, elements, size int) []byte {
	if b == nil {
		return nil
	}
	return b.(*buffer).data[offset*size:][:elements*size]
}

func asFloats(b []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/4)
}

func asBytes(f []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(f))), 4*len(f))
}

// allocateAligned returns n zeros that start on a cache line.
func allocateAligned(n int) []float32 {
	f := make([]float32, n+15)
	return f[-uintptr(unsafe.Pointer(&f[0]))%64/4:][:n:n]
}

// scratchBuffer is reusable temporary memory.
type scratchBuffer []float32

// get returns n elements. They are zeros if nothing has been written to s.
func (s *scratchBuffer) get(n int) []float32 {
	if len(*s) < n {
		*s = allocateAligned(n + n/4)
	}
	return (*s)[:n]
}

// getPaddedMatrix returns a matrix whose row stride is an odd number of cache lines, which avoids
// cache set conflicts.
func (s *scratchBuffer) getPaddedMatrix(rows, cols int) matrix {
	const cacheLineFloats = 16
	stride := (ceilDiv(cols, cacheLineFloats) | 1) * cacheLineFloats
	return matrix{s.get(rows * stride), rows, cols, stride, 1}
}
