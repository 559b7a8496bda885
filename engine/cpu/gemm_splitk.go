package cpu

import "math/bits"

// countKSplits returns the split-K factor, a power of two, for a weight's gradient. A small weight
// has too few rows and columns to partition, and each task would pack a whole operand. The factor
// determines the summation order, so it is independent of the thread count.
func (g *gemm) countKSplits() int {
	const maxSplits = 16
	usefulTasks := g.a.cols / (2 * max(g.c.rows, g.c.cols, maxL1Depth))
	return 1 << bits.Len(uint(min(usefulTasks, maxSplits)/2))
}

// runSplitK runs one GEMM for each of count ranges of the depth, and sums the results in order.
func (b *Backend) runSplitK(g *gemm, count int) {
	c := g.c
	splits := make([]gemm, count)
	tasks := 0
	partials := b.partialSums.get(count * c.rows * c.cols)
	for i := range splits {
		k, depth := splitRange(g.a.cols, transposeBlockSize, i, count)
		splits[i] = gemm{c: newDenseMatrix(partials[i*c.rows*c.cols:], c.rows, c.cols), a: g.a.submatrix(0, k, c.rows, depth), b: g.b.submatrix(k, 0, depth, c.cols)}
		tasks = max(tasks, splits[i].partitionTasks(b.kernels, ceilDiv(len(b.pool.workers), count)))
	}
	b.pool.runParallel(count*tasks, func(w *worker, task int) {
		if s := &splits[task/tasks]; task%tasks < s.rowTasks*s.colTasks {
			s.run(w, task%tasks)
		}
	})
	b.pool.runRanges(c.rows, count*c.cols, func(w *worker, start, end int) {
		rows := func(m matrix) matrix { return m.submatrix(start, 0, end-start, c.cols) }
		sum := w.combineAddends(rows(c), rows(g.addend), rows(g.bias))
		for _, s := range splits {
			w.kernels.addMatrices(rows(c), sum, rows(s.c))
			sum = rows(c)
		}
	})
}
