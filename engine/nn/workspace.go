package nn

import (
	"cmp"
	"slices"

	"sketchlab/engine"
)

// alignment, in elements, starts every block on a cache line.
const alignment = 16

func alignUp(elements int) int { return (elements + alignment - 1) / alignment * alignment }

// A memoryBlock is a memory range that is live from step first to step last.
type memoryBlock struct {
	first, last      int
	requiredSize     func() int // elements, in the current run
	offset, size     int
	isOutput         bool // it stays live after the run
	inGradientBuffer bool // its offset is in the gradient buffer, not the workspace
}

// allocateFirstFit sets b's offset to the first gap that fits among others, which are sorted by
// offset.
func (b *memoryBlock) allocateFirstFit(others []*memoryBlock) {
	b.offset = 0
	for _, other := range others {
		if other.offset >= b.offset+b.size {
			return
		}
		if other.first <= b.last {
			b.offset = max(b.offset, alignUp(other.offset+other.size))
		}
	}
}

// insertInto inserts b into blocks, which stay sorted by offset.
func (b *memoryBlock) insertInto(blocks []*memoryBlock) []*memoryBlock {
	offset, _ := slices.BinarySearchFunc(blocks, b, func(a, b *memoryBlock) int { return cmp.Compare(a.offset, b.offset) })
	return slices.Insert(blocks, offset, b)
}

// A workspace is the one buffer that holds a plan's intermediate values, except those in a reused
// gradient buffer. Blocks with disjoint lifetimes share memory.
type workspace struct {
	blocks    []*memoryBlock // in order of first use
	live      []*memoryBlock // in order of offset
	hasLayout bool
	totalSize int
	memory    engine.Tensor
	reuse     gradientReuse
}

// reserve lays out the blocks for the current run, and grows the buffer if necessary.
func (w *workspace) reserve(m engine.Memory) {
	if total := w.updateLayout(); total > w.memory.Len() || !w.memory.Exists() {
		w.memory.Free()
		w.memory = m.New(1, total+total/8) // headroom, because batch sizes vary
	}
}

// updateLayout reassigns offsets if a block's size has changed, and returns the total size.
func (w *workspace) updateLayout() int {
	for _, b := range w.blocks {
		size := alignUp(b.requiredSize())
		w.hasLayout = w.hasLayout && size == b.size
		b.size = size
	}
	if !w.hasLayout {
		w.reuse.assignOffsets(w.blocks)
		w.assignOffsets()
	}
	return w.totalSize
}

// assignOffsets allocates each block that is not in the gradient buffer, and sets totalSize.
func (w *workspace) assignOffsets() {
	w.live = w.live[:0]
	w.totalSize = 0
	for _, b := range w.blocks {
		if !b.inGradientBuffer {
			w.live = slices.DeleteFunc(w.live, func(other *memoryBlock) bool { return other.last < b.first })
			b.allocateFirstFit(w.live)
			w.live = b.insertInto(w.live)
			w.totalSize = max(w.totalSize, b.offset+b.size)
		}
	}
	w.hasLayout = true
}

func (w *workspace) viewBlock(b *memoryBlock, rows, cols int) engine.Tensor {
	if b.inGradientBuffer {
		return w.reuse.memory.View(b.offset, rows, cols)
	}
	return w.memory.View(b.offset, rows, cols)
}
