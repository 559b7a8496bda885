//go:build gpu

package cuda

import "sketchlab/engine"

// Add implements [engine.Backend].
func (b *Backend) Add(dst, x, y engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(dst.Rows, dst.Cols, x, y)
	b.launchKernel("add", newQuadGrid(1, dst.Len()), b.prepareOutput(dst), x, y, dst.Len())
}

// Scale implements [engine.Backend].
func (b *Backend) Scale(dst, x engine.Tensor, factor float32) {
	defer b.beginCall().endCall()
	checkShape(dst.Rows, dst.Cols, x)
	b.launchKernel("scale", newQuadGrid(1, dst.Len()), b.prepareOutput(dst), x, factor, dst.Len())
}

// AddRowSum implements [engine.Backend].
func (b *Backend) AddRowSum(dst, x engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(1, x.Cols, dst)
	b.reduceColumns("sum_rows", dst, x.Rows, true, x)
}

// reduceColumns reduces each group of rows consecutive input rows with kernel, and sets or adds
// the result to one row of dst. Tall inputs are reduced in two passes, through partial sums.
func (b *Backend) reduceColumns(kernel string, dst engine.Tensor, rows int, add bool, inputs ...any) {
	launchReduction := func(kernel string, sums engine.Tensor, rows, splitRows int, add bool, inputs ...any) {
		g := grid{x: ceilDiv(dst.Cols, 128), y: ceilDiv(rows, splitRows), z: dst.Rows, threads: blockThreads}
		b.launchKernel(kernel, g, append([]any{b.prepareOutput(sums), rows, dst.Cols, splitRows, add}, inputs...)...)
	}
	splitRows := max(128, ceilDiv(rows, 512))
	if rows <= splitRows {
		launchReduction(kernel, dst, rows, splitRows, add, inputs...)
		return
	}
	splitCount := ceilDiv(rows, splitRows)
	partials := b.newTemporary(dst.Rows*splitCount, dst.Cols)
	launchReduction(kernel, partials, rows, splitRows, false, inputs...)
	launchReduction("sum_rows", dst, splitCount, splitCount, add, partials)
}

// SumSquares implements [engine.Backend].
func (b *Backend) SumSquares(x engine.Tensor) float64 {
	defer b.beginCall().endCall()
	g := newQuadGrid(1, x.Len())
	g.x = min(g.x, 4096)
	sums := b.newTemporary(1, g.x)
	b.launchKernel("sum_squares", g, b.prepareOutput(sums), x, x.Len())
	return b.sumOnHost(sums)
}

// sumOnHost downloads a small tensor and returns the sum of its elements.
func (b *Backend) sumOnHost(t engine.Tensor) (sum float64) {
	terms := make([]float32, t.Len())
	b.Read(terms, t)
	for _, term := range terms {
		sum += float64(term)
	}
	return sum
}
