//go:build gpu

package cuda

import (
	"slices"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

// Tensors are float32, and tensor cores read bf16, so a GEMM reads bf16 copies of
// its operands. A copy is valid until its source is written. A weight's copy persists
// while device memory allows, and so is made once per optimizer step; of the other
// copies, the maxRecentCopies most recently used are cached.
const maxRecentCopies = 4

const (
	// padding is the row alignment, in elements, that cuBLAS's fast kernels need.
	padding = 8
	// decodeRows is the row count of every GEMM in decode mode.
	decodeRows = 64
)

// An operand is a GEMM input in the backend's operand type. Its rows are padded with zeros,
// and followed by uninitialized rows up to a multiple of decodeRows.
type operand struct {
	ptr        cu.DevicePtr
	rows, cols int
}

func (s operand) stride() int { return roundUp(s.cols, padding) }

func (b *Backend) computeOperandBytes(rows, cols int) int {
	return roundUp(rows, decodeRows) * roundUp(cols, padding) * b.operandType.Size()
}

// sliceOperand returns rows [first, first+count) of s.
func (b *Backend) sliceOperand(s operand, first, count int) operand {
	return operand{s.ptr + cu.DevicePtr(first*s.stride()*b.operandType.Size()), count, s.cols}
}

type operandCopy struct {
	block
	source     engine.Tensor
	persistent bool
	lastCall   int
}

// getOperand returns t as a GEMM operand, from a cached copy if there is one.
func (b *Backend) getOperand(t engine.Tensor, isWeight bool) operand {
	ptr := b.getAddress(t)
	if isWeight && t.Type == b.operandType && t.Rows%padding == 0 && t.Cols%padding == 0 && ptr%16 == 0 {
		return operand{ptr, t.Rows, t.Cols} // no GEMM reads past the end of such a weight
	}
	for _, c := range t.Buffer.(*buffer).copies {
		if c.source == t {
			c.lastCall = b.callCount
			if !c.persistent {
				b.recent = append(removeCopy(b.recent, c), c)
			}
			return operand{c.ptr, t.Rows, t.Cols}
		}
	}
	s := operand{b.newCopy(t, isWeight), t.Rows, t.Cols}
	b.launchKernel("cast_rows", newQuadGrid(t.Rows, s.stride()), s.ptr, ptr, t.Type, t.Rows, t.Cols, s.stride())
	return s
}

// newOutputCopy returns the address at which a kernel that writes t must also write its operand
// copy, which saves the next GEMM a cast. It must be called after [Backend.prepareOutput].
func (b *Backend) newOutputCopy(t engine.Tensor) cu.DevicePtr {
	if t.Len() == 0 || t.Cols%padding != 0 {
		return null
	}
	return b.newCopy(t, false)
}

func (b *Backend) newCopy(t engine.Tensor, isWeight bool) cu.DevicePtr {
	c := &operandCopy{block: b.allocateBlock(b.computeOperandBytes(t.Rows, t.Cols)), source: t, lastCall: b.callCount}
	c.persistent = isWeight && b.pool.usedBytes <= b.pool.capacity/8*7
	if c.persistent {
		b.persistent[c] = true
	} else {
		b.recent = append(b.recent, c)
	}
	buf := t.Buffer.(*buffer)
	buf.copies = append(buf.copies, c)
	return c.ptr
}

// dropCopy frees c. If the current call uses c, its block is not reused until the call ends.
func (b *Backend) dropCopy(c *operandCopy) {
	buf := c.source.Buffer.(*buffer)
	buf.copies = removeCopy(buf.copies, c)
	b.recent = removeCopy(b.recent, c)
	delete(b.persistent, c)
	if b.depth > 0 && c.lastCall == b.callCount {
		b.pendingFree = append(b.pendingFree, c.block)
	} else {
		b.pool.returnBlock(c.block)
	}
}

// invalidateCopies drops the copies of every tensor that overlaps t.
func (b *Backend) invalidateCopies(t engine.Tensor) {
	buf := t.Buffer.(*buffer)
	for i := len(buf.copies) - 1; i >= 0; i-- {
		if source := buf.copies[i].source; source.Offset < t.Offset+t.Len() && t.Offset < source.Offset+source.Len() {
			b.dropCopy(buf.copies[i])
		}
	}
}

// trimCopies drops the least recently used non-persistent copies until keep remain.
func (b *Backend) trimCopies(keep int) {
	for len(b.recent) > keep {
		b.dropCopy(b.recent[0])
	}
}

func (b *Backend) evictCopies() {
	b.trimCopies(0)
	for c := range b.persistent {
		b.dropCopy(c)
	}
}

func removeCopy(copies []*operandCopy, c *operandCopy) []*operandCopy {
	return slices.DeleteFunc(copies, func(other *operandCopy) bool { return other == c })
}
