package cpu

import (
	"runtime"
	"slices"
	"sync/atomic"

	"sketchlab/engine"
)

// Attention processes one tile of queries at a time, and only the keys that the tile attends to, so
// its memory is linear in the key count. Scores have one column per query, so the softmax reduces
// over rows and is vectorized across queries.
const queryTileSize = 64

type attentionScratch struct {
	keys, values, dkeys, dvalues scratchBuffer // of one head and group
	columns, probs, dprobs       scratchBuffer // of one tile
	first, last                  [queryTileSize]float32
}

// Attend implements [engine.Backend].
func (b *Backend) Attend(a engine.Attention, y, q engine.Tensor, kv []engine.KVBlock) {
	checkShapes(makeShape(len(a.KeyRanges), q.Cols), y, q)
	if a.DecodeMode {
		b.runDecodeAttention(a, y, q, kv)
		return
	}
	const limit = 6 * queryTileSize // a long sequence is split into several tasks
	b.forEachHead(a, q, kv, limit, func(h *headTask) { h.forward(viewMatrix(y), viewMatrix(q)) })
}

// AttendGrad implements [engine.Backend].
func (b *Backend) AttendGrad(a engine.Attention, dq engine.Tensor, dkv []engine.KVBlock, dy, q engine.Tensor, kv []engine.KVBlock) {
	checkShapes(makeShape(len(a.KeyRanges), q.Cols), dq, dy, q)
	for i, c := range kv {
		checkShapes(c.Keys, dkv[i].Keys, dkv[i].Values)
	}
	b.forEachHead(a, q, kv, q.Rows, func(h *headTask) { h.backward(viewMatrix(dq), dkv, viewMatrix(dy), viewMatrix(q)) })
}

// forEachHead runs a task for each KV head and each group of at most limit queries. A large group
// has one task per query head, so that it can use many cores.
func (b *Backend) forEachHead(a engine.Attention, q engine.Tensor, kv []engine.KVBlock, limit int, run func(*headTask)) {
	if q.Rows == 0 {
		return
	}
	l := &b.layout
	l.reset(a, kv)
	l.groupQueries(limit)
	kvHeads := kv[0].Keys.Cols / a.HeadSize
	gqaGroupSize := q.Cols / kv[0].Keys.Cols
	isLarge := func(g queryGroup) bool { return g.queries.Len() > 2*queryTileSize }
	tasksPerQueryHead := len(l.groups) * kvHeads
	accumulated := make([]atomic.Int32, tasksPerQueryHead)
	runTask := func(w *worker, task int) {
		i, queryHead := task%tasksPerQueryHead, task/tasksPerQueryHead
		h := headTask{w, l, l.groups[i/kvHeads], i % kvHeads, gqaGroupSize, engine.Range{End: gqaGroupSize}, &accumulated[i]}
		if isLarge(h.group) {
			h.queryHeads = engine.Range{Start: queryHead, End: queryHead + 1}
		}
		if queryHead == h.queryHeads.Start {
			run(&h)
		}
	}
	switch {
	case slices.ContainsFunc(l.groups, isLarge):
		slices.Reverse(l.groups) // a sequence's last queries have the most keys
		b.pool.runInOrder(tasksPerQueryHead*gqaGroupSize, runTask)
	case q.Rows*l.blockEnds[len(l.blockEnds)-1]*q.Cols < gemmGrainSize/2:
		b.pool.runSerial(tasksPerQueryHead, runTask)
	default:
		b.pool.runParallel(tasksPerQueryHead, runTask)
	}
}

// A headTask is one KV head's work for one group of queries.
type headTask struct {
	worker       *worker
	layout       *attentionLayout
	group        queryGroup
	kvHead       int
	gqaGroupSize int           // the number of query heads per KV head
	queryHeads   engine.Range  // those that this task computes
	accumulated  *atomic.Int32 // how many of them have accumulated into dK and dV
}

// forward processes one panel of queries at a time, as the columns of Yᵀ = Vᵀ·P.
func (h *headTask) forward(y, q matrix) {
	k := h.getKeyScratch(&h.worker.attention.keys)
	v := h.worker.attention.values.getPaddedMatrix(h.layout.HeadSize, h.group.keys.Len()).transposed()
	h.gatherKV(k, v)
	for tile := range h.layout.splitGroup(h.group, h.worker.kernels.tileCols) {
		for queryHead := h.queryHeads.Start; queryHead < h.queryHeads.End; queryHead++ {
			p := h.computeProbabilities(h.sliceAttended(k, tile), h.sliceQueries(q, tile, queryHead), tile)
			p.cols = p.stride
			columns := newDenseMatrix(h.worker.attention.columns.get(h.layout.HeadSize*p.cols), h.layout.HeadSize, p.cols)
			h.worker.runGEMM(columns, h.worker.zerosLike(columns), h.sliceAttended(v, tile).transposed(), p.asOperand())
			columns.cols = tile.queries.Len()
			h.worker.kernels.copyMatrix(h.sliceQueries(y, tile, queryHead).transposed(), columns)
		}
	}
}

// backward recomputes P = softmax(s·KQᵀ). With dS from dP = V·dYᵀ, it sets dQ = dSᵀ·K, and adds
// dS·Q to dK and P·dY to dV.
func (h *headTask) backward(dq matrix, dkv []engine.KVBlock, dy, q matrix) {
	allK, allV := h.getKeyScratch(&h.worker.attention.keys), h.getKeyScratch(&h.worker.attention.values)
	allDK, allDV := h.getKeyScratch(&h.worker.attention.dkeys), h.getKeyScratch(&h.worker.attention.dvalues)
	h.gatherKV(allK, allV)
	clear(allDK.data)
	clear(allDV.data)
	for tile := range h.layout.splitGroup(h.group, h.tileSize()) {
		k, v, dk, dv := h.sliceAttended(allK, tile), h.sliceAttended(allV, tile), h.sliceAttended(allDK, tile), h.sliceAttended(allDV, tile)
		for queryHead := h.queryHeads.Start; queryHead < h.queryHeads.End; queryHead++ {
			q, dq, dy := h.sliceQueries(q, tile, queryHead), h.sliceQueries(dq, tile, queryHead), h.sliceQueries(dy, tile, queryHead)
			p := h.computeProbabilities(k, q, tile)
			ds := h.computeScores(&h.worker.attention.dprobs, v, dy)
			h.worker.kernels.softmaxColumnsGrad(ds.data, p.data, p.stride, p.rows, p.stride, h.layout.Scale)
			h.worker.runGEMM(dq, h.worker.zerosLike(dq), ds.transposed(), k.asOperand())
			h.worker.runGEMM(dk, dk, ds, q.asOperand())
			h.worker.runGEMM(dv, dv, p, dy.asOperand())
		}
	}
	// Tasks start in order, so all earlier ones are running or done, and this cannot deadlock.
	for h.accumulated.Load() != int32(h.queryHeads.Start) {
		runtime.Gosched()
	}
	defer h.accumulated.Store(int32(h.queryHeads.End))
	for segment := range h.layout.splitKeys(h.group.keys) {
		dk, dv := h.sliceKV(dkv[segment.block].Keys, segment), h.sliceKV(dkv[segment.block].Values, segment)
		h.worker.kernels.addMatrices(dk, dk, segment.sliceRows(allDK))
		h.worker.kernels.addMatrices(dv, dv, segment.sliceRows(allDV))
	}
}

// tileSize is smaller for short sequences, where a large fraction of a tile is masked.
func (h *headTask) tileSize() int {
	if h.group.keys.Len() <= 4*queryTileSize {
		return queryTileSize / 2
	}
	return queryTileSize
}

// sliceQueries returns one query head's part of a tile's rows.
func (h *headTask) sliceQueries(m matrix, tile queryGroup, queryHead int) matrix {
	return m.submatrix(tile.queries.Start, (h.kvHead*h.gqaGroupSize+queryHead)*h.layout.HeadSize, tile.queries.Len(), h.layout.HeadSize)
}

// sliceKV returns this head's columns of a segment of keys or values.
func (h *headTask) sliceKV(t engine.Tensor, p kvSegment) matrix {
	return viewMatrix(t).submatrix(p.row, h.kvHead*h.layout.HeadSize, p.rows, h.layout.HeadSize)
}

// getKeyScratch returns a [group's keys, head size] matrix in s.
func (h *headTask) getKeyScratch(s *scratchBuffer) matrix {
	return newDenseMatrix(s.get(h.group.keys.Len()*h.layout.HeadSize), h.group.keys.Len(), h.layout.HeadSize)
}

// gatherKV copies the group's keys and values into contiguous memory, for cache locality.
func (h *headTask) gatherKV(k, v matrix) {
	for segment := range h.layout.splitKeys(h.group.keys) {
		h.worker.kernels.copyMatrix(segment.sliceRows(k), h.sliceKV(h.layout.kv[segment.block].Keys, segment))
		h.worker.kernels.copyMatrix(segment.sliceRows(v), h.sliceKV(h.layout.kv[segment.block].Values, segment))
	}
}

// sliceAttended returns the gathered rows that a tile attends to.
func (h *headTask) sliceAttended(m matrix, tile queryGroup) matrix {
	return m.submatrix(tile.keys.Start-h.group.keys.Start, 0, tile.keys.Len(), m.cols)
}

// computeScores returns a × bᵀ, with each row padded to whole vectors.
func (h *headTask) computeScores(s *scratchBuffer, a, b matrix) matrix {
	cols := roundUp(b.rows, h.worker.kernels.lanes)
	m := newDenseMatrix(s.get(a.rows*cols), a.rows, cols)
	columns := newDenseMatrix(h.worker.attention.columns.get(b.cols*cols), b.cols, cols)
	h.worker.kernels.copyMatrix(columns.transposed(), b)
	h.worker.runGEMM(m, h.worker.zerosLike(m), a, columns.asOperand())
	m.cols = b.rows
	return m
}

func (h *headTask) computeProbabilities(k, q matrix, tile queryGroup) matrix {
	p := h.computeScores(&h.worker.attention.probs, k, q)
	first, last := h.worker.attention.first[:], h.worker.attention.last[:]
	unmasked := engine.Range{End: p.rows} // the keys that every query attends to
	for j, r := range h.layout.KeyRanges[tile.queries.Start:tile.queries.End] {
		r = engine.Range{Start: r.Start - tile.keys.Start, End: r.End - tile.keys.Start}
		first[j], last[j] = float32(r.Start), float32(r.End-1)
		unmasked = unmasked.Intersect(r)
	}
	for _, r := range [...]engine.Range{{End: unmasked.Start}, {Start: unmasked.End, End: p.rows}} {
		if r.Len() > 0 {
			h.worker.kernels.applyMask(p.data[r.Start*p.stride:], p.stride, r.Len(), p.stride, first, last, float32(r.Start))
		}
	}
	h.worker.kernels.softmaxColumns(p.data, p.stride, p.rows, p.stride, h.layout.Scale)
	return p
}
