//go:build gpu

package cuda

import (
	"fmt"
	"slices"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

// A decoding step makes two small copies per sequence per layer. They are deferred
// until the next call of another kind, and then batched into one launch.
const (
	maxTransfers        = 128
	maxTransferElements = 1 << 18 // elements; a longer copy gets its own launch
)

// A transfer copies or adds n elements. It is laid out as in kernels/copy.cu.
type transfer struct {
	dst, src cu.DevicePtr
	n        int
	add      uint64
}

// conflictsWith reports whether the order of two transfers matters.
func (t transfer) conflictsWith(u transfer) bool {
	overlap := func(a, b cu.DevicePtr) bool { return a < b+cu.DevicePtr(4*u.n) && b < a+cu.DevicePtr(4*t.n) }
	return overlap(t.dst, u.dst) || overlap(t.dst, u.src) || overlap(t.src, u.dst)
}

// Copy implements [engine.Memory].
func (b *Backend) Copy(dst, src engine.Tensor) {
	if dst.Len() < src.Len() {
		panic(fmt.Sprintf("cuda: Copy: src has %d elements but dst has only %d", src.Len(), dst.Len()))
	}
	data := getHostData(src)
	switch {
	case src.Len() == 0 || dst.Buffer == src.Buffer && dst.Offset == src.Offset:
	case b.depth == 0 && data == nil && getHostData(dst) == nil && src.Type == engine.F32 && src.Len() <= maxTransferElements:
		b.enqueueTransfer(dst, src, false)
	case data != nil:
		defer b.beginCall().endCall()
		b.launchKernel("run_transfer", newQuadGrid(1, src.Len()), b.prepareOutput(dst), b.uploadScratch(data), src.Type, src.Len(), false)
	default:
		defer b.beginCall().endCall()
		b.launchKernel("run_transfer", newQuadGrid(1, src.Len()), b.prepareOutput(dst), b.getAddress(src), src.Type, src.Len(), false)
	}
}

func (b *Backend) enqueueTransfer(dst, src engine.Tensor, add bool) {
	t := transfer{b.prepareOutput(dst), b.getF32Address(src), src.Len(), b.encodeArgument(add)}
	if len(b.transfers) == maxTransfers || slices.ContainsFunc(b.transfers, t.conflictsWith) {
		b.beginCall().endCall()
	}
	b.transfers = append(b.transfers, t)
}

func (b *Backend) flushTransfers() {
	list := b.transfers
	b.transfers = list[:0]
	if len(list) == 1 {
		b.launchKernel("run_transfer", newQuadGrid(1, list[0].n), list[0].dst, list[0].src, engine.F32, list[0].n, list[0].add != 0)
	} else if len(list) > 1 {
		g := newQuadGrid(1, slices.MaxFunc(list, func(t, u transfer) int { return t.n - u.n }).n)
		g.y = len(list)
		b.launchKernel("run_transfers", g, b.uploadScratch(asBytes(list)))
	}
}

// A rowCopy is laid out as in kernels/copy.cu.
type rowCopy struct{ to, from int }

// CopyRows implements [engine.Backend].
func (b *Backend) CopyRows(dst, src engine.Tensor, copies []engine.RowCopy, add bool) {
	defer b.beginCall().endCall()
	checkShape(src.Rows, dst.Cols, src)
	b.rowCopies = b.rowCopies[:0]
	for _, m := range copies {
		_, _ = dst.Slice(m.To, m.To+m.Rows), src.Slice(m.From, m.From+m.Rows) // these check the bounds
		for i := range m.Rows {
			b.rowCopies = append(b.rowCopies, rowCopy{m.To + i, m.From + i})
		}
	}
	if rows := sortByDestination(b.rowCopies, dst.Rows); len(rows) > 0 {
		b.launchKernel("copy_rows", newQuadGrid(len(rows), dst.Cols), b.prepareOutput(dst), b.getAddress(src), src.Type, b.uploadScratch(asBytes(rows)), len(rows), dst.Cols, add)
	}
}

// sortByDestination is a stable counting sort, since an image has one entry per pixel.
func sortByDestination(copies []rowCopy, rows int) []rowCopy {
	if slices.IsSortedFunc(copies, func(a, b rowCopy) int { return a.to - b.to }) {
		return copies
	}
	next := make([]int, rows+1)
	sorted := make([]rowCopy, len(copies))
	for _, m := range copies {
		next[m.to+1]++
	}
	for i := range rows {
		next[i+1] += next[i]
	}
	for _, m := range copies {
		sorted[next[m.to]] = m
		next[m.to]++
	}
	return sorted
}
