//go:build gpu

package cuda

import "sketchlab/engine"

// As in kernels/splitkv.cu.
const (
	splitKeys  = 64
	splitWarps = 8
)

// attendSplitKV computes attention in decode mode: partial results for each split of
// a query's keys, and then their reduction.
func (c attentionCall) attendSplitKV(y, q engine.Tensor) {
	b := c.backend
	splitList := b.table.byteSize()
	splitCount := 0
	querySplits := make([]engine.Range, len(c.keyRanges))
	for i, r := range c.keyRanges {
		for start := r.Start; start < r.End; start += splitKeys {
			b.table.addEntry(i, start, min(start+splitKeys, r.End))
		}
		querySplits[i] = engine.Range{Start: splitCount, End: splitCount + ceilDiv(r.Len(), splitKeys)}
		splitCount = querySplits[i].End
	}
	querySplitList := b.table.addRanges(querySplits)
	table := b.uploadScratch(asBytes(b.table))
	partials := b.newTemporary(splitCount*c.queryHeads(), c.headSize+2)
	g := grid{x: splitCount, y: c.keyHeads, z: ceilDiv(c.groupSize, splitWarps), threads: 32 * splitWarps}
	b.launchKernel("attend_splits", g, b.prepareOutput(partials), q, table+splitList, table, c.blockCount, c.groupSize, c.headSize, c.scale)
	b.launchKernel("reduce_splits", newThreadGrid(y.Len()), b.prepareOutput(y), partials, table+querySplitList, y.Rows, c.queryHeads(), c.headSize)
}
