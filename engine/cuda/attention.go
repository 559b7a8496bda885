//go:build gpu

package cuda

import (
	"fmt"

	"gorgonia.org/cu"

	"sketchlab/engine"
)

// As in kernels/tiles.cuh.
const (
	tileRows    = 64
	tileThreads = 128
)

// Attend implements [engine.Backend].
func (b *Backend) Attend(a engine.Attention, y, q engine.Tensor, blocks []engine.KVBlock) {
	defer b.beginCall().endCall()
	checkShape(len(a.KeyRanges), q.Cols, y, q)
	switch {
	case q.Rows == 0:
	case a.DecodeMode:
		b.newAttentionCall(a, q, blocks).attendSplitKV(y, q)
	default:
		t := b.newAttentionCall(a, q, blocks).packTiles(q, engine.Tensor{})
		t.launchKernel("attend", len(t.tiles), 3, b.prepareOutput(y), null)
	}
}

// AttendGrad implements [engine.Backend]. Query and key gradients are computed by
// separate kernels, so that no two thread blocks write the same element.
func (b *Backend) AttendGrad(a engine.Attention, dq engine.Tensor, dblocks []engine.KVBlock, dy, q engine.Tensor, blocks []engine.KVBlock) {
	defer b.beginCall().endCall()
	checkShape(len(a.KeyRanges), q.Cols, dq, dy, q)
	if q.Rows == 0 {
		return
	}
	call := b.newAttentionCall(a, q, blocks)
	t := call.packTiles(q, dy)
	stats := b.newTemporary(q.Rows*call.queryHeads(), 1+t.sliceCount)
	dk, dv := b.newTemporary(call.keyCount, q.Cols), b.newTemporary(call.keyCount, q.Cols)
	t.launchKernel("attend", len(t.tiles), 3, null, b.prepareOutput(stats))
	t.launchKernel("attend_grad_queries", len(t.tiles), 4, b.prepareOutput(dq), stats)
	t.launchKernel("attend_grad_keys", ceilDiv(call.keyCount, tileRows), 4, b.prepareOutput(dk), b.prepareOutput(dv), t.tileRangeList, call.keyCount, stats)

	dk, dv = call.sumQueryGroups(dk), call.sumQueryGroups(dv)
	first := 0
	for i, c := range blocks {
		checkShape(c.Keys.Rows, c.Keys.Cols, dblocks[i].Keys, dblocks[i].Values)
		b.enqueueTransfer(dblocks[i].Keys, dk.Slice(first, first+c.Keys.Rows), true)
		b.enqueueTransfer(dblocks[i].Values, dv.Slice(first, first+c.Keys.Rows), true)
		first += c.Keys.Rows
	}
	b.flushTransfers()
}

// An attentionCall holds the shapes of one attention operation. During the call, the
// backend's descriptor table starts with one entry for each KV block.
type attentionCall struct {
	backend    *Backend
	keyRanges  []engine.Range
	headSize   int
	scale      float32
	keyHeads   int
	groupSize  int // query heads per key head (GQA)
	blockCount int // KV blocks
	keyCount   int // in all KV blocks
}

func (b *Backend) newAttentionCall(a engine.Attention, q engine.Tensor, blocks []engine.KVBlock) attentionCall {
	cols := blocks[0].Keys.Cols
	checkShape(q.Rows, roundUp(q.Cols, roundUp(cols, a.HeadSize)), q)
	call := attentionCall{
		backend: b, keyRanges: a.KeyRanges, headSize: a.HeadSize, scale: a.Scale,
		keyHeads: cols / a.HeadSize, groupSize: q.Cols / cols, blockCount: len(blocks),
	}
	b.table = b.table[:0]
	for _, c := range blocks {
		checkShape(c.Keys.Rows, call.keyHeads*a.HeadSize, c.Keys, c.Values)
		b.table.addEntry(int(b.getF32Address(c.Keys)), int(b.getF32Address(c.Values)), call.keyCount, call.keyCount+c.Keys.Rows)
		call.keyCount += c.Keys.Rows
	}
	for i, r := range a.KeyRanges {
		if r.Start < 0 || r.Len() <= 0 || r.End > call.keyCount {
			panic(fmt.Sprintf("cuda: key range [%d, %d) of query %d is empty or outside [0, %d)", r.Start, r.End, i, call.keyCount))
		}
	}
	return call
}

func (c attentionCall) queryHeads() int { return c.keyHeads * c.groupSize }

// sumQueryGroups sums a gradient over the query heads of each key head.
func (c attentionCall) sumQueryGroups(x engine.Tensor) engine.Tensor {
	if c.groupSize == 1 {
		return x
	}
	b := c.backend
	sums := b.newTemporary(x.Rows, c.keyHeads*c.headSize)
	b.launchKernel("sum_query_groups", newQuadGrid(x.Rows*c.keyHeads, c.headSize), b.prepareOutput(sums), x, x.Rows*c.keyHeads, c.groupSize, c.headSize)
	return sums
}

// A tiledAttention is an attention call with packed operands and tiled queries.
type tiledAttention struct {
	call                                  attentionCall
	sliceCount, sliceSize                 int // of a packed head
	tiles                                 []tile
	q, dy, k, v                           cu.DevicePtr
	tileList, keyRangeList, tileRangeList cu.DevicePtr
}

// packTiles packs the operands and uploads the tile list. dy is absent in the forward pass.
func (c attentionCall) packTiles(q, dy engine.Tensor) *tiledAttention {
	b := c.backend
	t := &tiledAttention{call: c, tiles: splitTiles(c.keyRanges)}
	t.sliceCount, t.sliceSize = sliceHead(c.headSize, b.operandType)
	t.keyRangeList = b.table.addRanges(c.keyRanges)
	t.tileList = b.table.byteSize()
	for _, tile := range t.tiles {
		b.table.addEntry(tile.queries.Start, tile.queries.End, tile.keys.Start, tile.keys.End)
	}
	if dy.Exists() {
		t.tileRangeList = b.table.addRanges(findTileRanges(t.tiles, c.keyCount))
	}
	table := b.uploadScratch(asBytes(b.table))
	t.keyRangeList, t.tileList, t.tileRangeList = table+t.keyRangeList, table+t.tileList, table+t.tileRangeList

	paddedSize := t.sliceCount * t.sliceSize
	allocateHeads := func(count int) cu.DevicePtr { return b.allocateScratch(count * paddedSize * b.operandType.Size()) }
	packHeads := func(x engine.Tensor) cu.DevicePtr {
		count := x.Len() / c.headSize
		packed := allocateHeads(count)
		b.launchKernel("cast_rows", newQuadGrid(count, paddedSize), packed, x, engine.F32, count, c.headSize, paddedSize)
		return packed
	}
	t.q = packHeads(q)
	t.k, t.v = allocateHeads(c.keyCount*c.keyHeads), allocateHeads(c.keyCount*c.keyHeads)
	if dy.Exists() {
		t.dy = packHeads(dy)
	}
	b.launchKernel("pack_kv_blocks", newQuadGrid(c.keyCount*c.keyHeads, paddedSize), t.k, t.v, table, c.blockCount, c.keyHeads, c.headSize, paddedSize)
	return t
}

// sliceHead splits a head into the fewest slices whose tiles fit the shared memory of every supported GPU.
func sliceHead(headSize int, operandType engine.DType) (sliceCount, sliceSize int) {
	sliceCount = ceilDiv(headSize*operandType.Size(), 256)
	return sliceCount, roundUp(ceilDiv(headSize, sliceCount), 16)
}

// launchKernel launches a kernel of kernels/attention.cu that keeps sharedTiles tiles in shared memory.
func (t *tiledAttention) launchKernel(kernel string, blockCount, sharedTiles int, arguments ...any) {
	c := t.call
	g := grid{x: blockCount, y: c.queryHeads(), z: t.sliceCount, threads: tileThreads, sliceSize: t.sliceSize}
	g.sharedBytes = sharedTiles * tileRows * (t.sliceSize*c.backend.operandType.Size() + 16)
	c.backend.launchKernel(kernel, g, append(arguments, t.q, t.dy, t.k, t.v, t.tileList, t.keyRangeList, c.groupSize, c.headSize, c.scale)...)
}

// A tile is a range of queries and the smallest range that covers their key ranges.
type tile struct{ queries, keys engine.Range }

// splitTiles starts a new tile at each query whose key range is disjoint from the current
// tile's, so that a sequence is tiled identically in any batch.
func splitTiles(keyRanges []engine.Range) (tiles []tile) {
	for i, r := range keyRanges {
		if n := len(tiles) - 1; n >= 0 && tiles[n].queries.Len() < tileRows && r.Start < tiles[n].keys.End && tiles[n].keys.Start < r.End {
			t := &tiles[n]
			t.queries.End = i + 1
			t.keys = engine.Range{Start: min(t.keys.Start, r.Start), End: max(t.keys.End, r.End)}
		} else {
			tiles = append(tiles, tile{engine.Range{Start: i, End: i + 1}, r})
		}
	}
	return tiles
}

// findTileRanges returns, for each 64 keys, the smallest range that covers the tiles
// that attend to any of them.
func findTileRanges(tiles []tile, keyCount int) []engine.Range {
	ranges := make([]engine.Range, ceilDiv(keyCount, tileRows))
	for i, t := range tiles {
		for j := t.keys.Start / tileRows; j*tileRows < t.keys.End; j++ {
			if ranges[j].Len() == 0 {
				ranges[j].Start = i
			}
			ranges[j].End = i + 1
		}
	}
	return ranges
}
