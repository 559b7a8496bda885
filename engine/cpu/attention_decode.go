package cpu

import "sketchlab/engine"

// A decodeAttention is attention in decode mode. Its items are [queries, KV heads].
type decodeAttention struct {
	layout                *attentionLayout
	y, q                  []float32
	kvHeads, gqaGroupSize int // KV heads, and query heads per KV head
}

func (b *Backend) runDecodeAttention(a engine.Attention, y, q engine.Tensor, kv []engine.KVBlock) {
	if q.Rows == 0 {
		return
	}
	l := &b.layout
	kvSize := kv[0].Keys.Cols
	l.reset(a, kv)
	d := decodeAttention{l, viewFloats(y), viewFloats(q), kvSize / a.HeadSize, q.Cols / kvSize}
	multiplications := l.blockEnds[len(kv)-1] / q.Rows * d.gqaGroupSize * a.HeadSize // in an item, on average
	runRangeKernel(b.pool, q.Rows*d.kvHeads, multiplications*grainSize/gemmGrainSize, d)
}

// run uses the query heads as the rows of its GEMMs.
func (d decodeAttention) run(w *worker, start, end int) {
	size := d.layout.HeadSize
	for item := start; item < end; item++ {
		keys := d.layout.KeyRanges[item/d.kvHeads]
		kvOffset, offset := item%d.kvHeads*size, item*d.gqaGroupSize*size
		p := newDenseMatrix(w.attention.probs.get(d.gqaGroupSize*keys.Len()), d.gqaGroupSize, keys.Len())
		y := newDenseMatrix(d.y[offset:], d.gqaGroupSize, size)
		clear(p.data)
		for segment := range d.layout.splitKeys(keys) {
			k := &d.layout.kv[segment.block].Keys
			w.accumulateDots(&dotProducts{
				c: p.data[segment.offset:], a: d.q[offset:], b: asBytes(viewFloats(*k)[segment.row*k.Cols+kvOffset:]),
				cStride: p.stride, aStride: size, bStride: 4 * k.Cols, rows: p.rows, cols: segment.rows, depth: size,
			}, 0, segment.rows)
		}
		for i := range p.rows {
			w.kernels.softmax(p.row(i), d.layout.Scale, 1)
		}
		clear(y.data[:y.rows*size])
		for segment := range d.layout.splitKeys(keys) {
			values := viewMatrix(d.layout.kv[segment.block].Values).submatrix(segment.row, kvOffset, segment.rows, size)
			w.runGEMM(y, y, p.submatrix(0, segment.offset, p.rows, segment.rows), values.asOperand())
		}
	}
}
