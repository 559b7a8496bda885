//go:build gpu

package cuda

import (
	"errors"
	"unsafe"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

const stagingBufferSize = 8 << 20

// A stagingArea is double-buffered pinned memory, which makes uploads asynchronous.
// The host fills one buffer while the device may still be reading the other.
type stagingArea struct {
	memory    []byte
	drained   [2]cu.Event // recorded after the last copy from each buffer
	current   int         // index of the buffer being filled
	usedBytes int         // of that buffer
}

func (s *stagingArea) open() error {
	var errs [3]error
	s.memory, errs[2] = allocatePinned(2 * stagingBufferSize)
	for i := range s.drained {
		s.drained[i], errs[i] = cu.MakeEvent(cu.DisableTiming)
	}
	return errors.Join(errs[:]...)
}

func (s *stagingArea) close() {
	for i := range s.drained {
		_ = cu.DestroyEvent(&s.drained[i])
	}
	_ = cu.MemFreeHost(unsafe.Pointer(unsafe.SliceData(s.memory)))
}

// reserveStaging returns min(size, stagingBufferSize) bytes of pinned memory.
func (b *Backend) reserveStaging(size int) []byte {
	s := &b.staging
	size = min(size, stagingBufferSize)
	if s.usedBytes+size > stagingBufferSize {
		b.checkError("running kernels", s.drained[s.current].Record(b.stream))
		s.current, s.usedBytes = 1-s.current, 0
		b.checkError("running kernels", s.drained[s.current].Synchronize())
	}
	staged := s.memory[s.current*stagingBufferSize+s.usedBytes:][:size]
	s.usedBytes += roundUp(size, 64)
	return staged
}

func (b *Backend) upload(dst cu.DevicePtr, src []byte) {
	for len(src) > 0 {
		staged := b.reserveStaging(len(src))
		n := copy(staged, src)
		b.checkError("copying to the device", cu.MemcpyHtoDAsync(dst, unsafe.Pointer(&staged[0]), int64(n), b.stream))
		dst, src = dst+cu.DevicePtr(n), src[n:]
	}
}

func (b *Backend) download(dst []byte, src cu.DevicePtr) {
	for len(dst) > 0 {
		staged := b.reserveStaging(len(dst))
		b.checkError("copying from the device", cu.MemcpyDtoHAsync(unsafe.Pointer(&staged[0]), src, int64(len(staged)), b.stream))
		b.synchronize()
		n := copy(dst, staged)
		dst, src = dst[n:], src+cu.DevicePtr(n)
	}
}

func (b *Backend) synchronize() { b.checkError("running kernels", b.stream.Synchronize()) }

func asBytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// uploadScratch returns a device copy of data that is valid until the current call ends.
func (b *Backend) uploadScratch(data []byte) cu.DevicePtr {
	ptr := b.allocateScratch(len(data))
	b.upload(ptr, data)
	return ptr
}

// A descriptorTable concatenates arrays of kernel structs, whose fields are longs, for one upload.
type descriptorTable []int

// byteSize is also the offset of the next entry.
func (t *descriptorTable) byteSize() cu.DevicePtr { return cu.DevicePtr(8 * len(*t)) }

func (t *descriptorTable) addEntry(fields ...int) { *t = append(*t, fields...) }

// addRanges appends an array of ranges, and returns its byte offset.
func (t *descriptorTable) addRanges(ranges []engine.Range) cu.DevicePtr {
	start := t.byteSize()
	for _, r := range ranges {
		t.addEntry(r.Start, r.End)
	}
	return start
}
