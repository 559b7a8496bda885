//go:build gpu

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"gorgonia.org/cu"
)

// A block is one device allocation.
type block struct {
	ptr  cu.DevicePtr
	size int
}

// A pool caches blocks for reuse, since cuMemAlloc and cuMemFree synchronize the device.
// All work is on one stream, so a block can be reused as soon as it is returned.
type pool struct {
	allocated            map[cu.DevicePtr]bool
	idle                 []block // sorted by size
	usedBytes, idleBytes int
	// capacity is usedBytes + idleBytes + the free device memory, as of the last query.
	capacity int
}

func compareSize(b block, size int) int { return cmp.Compare(b.size, size) }

// takeBlock removes and returns the smallest idle block of at least size bytes, unless it is much larger.
func (p *pool) takeBlock(size int) (block, bool) {
	i, _ := slices.BinarySearchFunc(p.idle, size, compareSize)
	if i == len(p.idle) || p.idle[i].size > size+min(size, 256<<20) {
		return block{}, false
	}
	b := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	p.usedBytes += b.size
	p.idleBytes -= b.size
	return b, true
}

func (p *pool) returnBlock(b block) {
	i, _ := slices.BinarySearchFunc(p.idle, b.size, compareSize)
	p.idle = slices.Insert(p.idle, i, b)
	p.usedBytes -= b.size
	p.idleBytes += b.size
}

// exceedsIdleLimit reports whether idle blocks should be released to the GPU's other users.
func (p *pool) exceedsIdleLimit() bool { return p.idleBytes > p.capacity/4 }

func (p *pool) close() {
	for ptr := range p.allocated {
		_ = cu.MemFree(ptr)
	}
	*p = pool{}
}

// roundToSizeClass rounds up by at most an eighth, so that batches of similar size reuse blocks.
func roundToSizeClass(size int) int {
	return roundUp(max(size, 1), min(max(1<<bits.Len(uint(size))/16, 512), 32<<20))
}

func (b *Backend) allocateBlock(size int) block {
	size = roundToSizeClass(size)
	if found, ok := b.pool.takeBlock(size); ok {
		return found
	}
	// Leave headroom for cuBLAS, NCCL and other processes.
	isMemoryLow := func() bool { return b.queryFreeMemory() < size+b.pool.capacity/128 }
	if isMemoryLow() || b.pool.exceedsIdleLimit() {
		b.releaseIdleBlocks()
		if isMemoryLow() {
			b.evictCopies()
			b.releaseIdleBlocks()
		}
	}
	ptr, err := cu.MemAlloc(int64(size))
	if errors.Is(err, cu.OutOfMemory) {
		panic(deviceError{fmt.Errorf("GPU %d is out of memory: %d MiB are needed, %d are free, and this model holds %d",
			b.ordinal, ceilDiv(size, 1<<20), b.queryFreeMemory()>>20, b.pool.usedBytes>>20)})
	}
	b.checkError("allocating", err)
	b.pool.allocated[ptr] = true
	b.pool.usedBytes += size
	return block{ptr, size}
}

// allocateScratch returns device memory that is valid until the current call ends.
func (b *Backend) allocateScratch(size int) cu.DevicePtr {
	block := b.allocateBlock(size)
	b.pendingFree = append(b.pendingFree, block)
	return block.ptr
}

// queryFreeMemory returns the unallocated device memory in bytes, and updates the pool's capacity.
func (b *Backend) queryFreeMemory() int {
	free, _, err := cu.MemInfo()
	b.checkError("querying free memory", err)
	b.pool.capacity = b.pool.usedBytes + b.pool.idleBytes + int(free)
	return int(free)
}

func (b *Backend) releaseIdleBlocks() {
	b.synchronize()
	for _, idle := range b.pool.idle {
		delete(b.pool.allocated, idle.ptr)
		b.checkError("freeing memory", cu.MemFree(idle.ptr))
	}
	b.pool.idle, b.pool.idleBytes = nil, 0
}

// Available returns the bytes that b could still allocate.
func (b *Backend) Available() int64 {
	defer b.beginCall().endCall()
	bytes := b.queryFreeMemory() + b.pool.idleBytes
	for c := range b.persistent {
		bytes += c.size
	}
	return int64(bytes)
}
