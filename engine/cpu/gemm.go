package cpu

import (
	"fmt"

	"sketchlab/engine"
)

// gemmGrainSize is the minimum work per task, in multiplications.
const gemmGrainSize = 16 * grainSize

// A gemm is c = addend + bias + a × b, partitioned into one block of c per task.
type gemm struct {
	c, addend, bias, a matrix
	b                  operand
	rowTasks, colTasks int
}

// MatMul implements [engine.Backend].
func (b *Backend) MatMul(p engine.MatMul) {
	checkGEMMShapes(&p)
	if p.DecodeMode && p.TransB && !p.TransA {
		b.runDecodeGEMM(&p)
		return
	}
	g := &gemm{c: viewMatrix(p.C), a: viewMatrix(p.A), b: viewOperand(p.B)}
	if p.TransA {
		g.a = g.a.transposed()
	}
	if p.TransB {
		g.b = g.b.transposed()
	}
	if p.Addend.Exists() {
		g.addend = viewMatrix(p.Addend)
	}
	if p.Bias.Exists() {
		g.bias = matrix{viewFloats(p.Bias), g.c.rows, g.c.cols, 0, 1}
	}
	if splits := g.countKSplits(); p.TransA && splits > 1 && p.C.Len() > 0 {
		b.runSplitK(g, splits)
		return
	}
	b.pool.runParallel(g.partitionTasks(b.kernels, len(b.pool.workers)), g.run)
}

// checkGEMMShapes is checkShapes for a MatMul. It copies no Tensor, because a decode step calls it
// often.
func checkGEMMShapes(p *engine.MatMul) {
	rows, depth, cols := p.C.Rows, p.A.Cols, p.C.Cols
	if p.TransA {
		depth = p.A.Rows
	}
	hasShape := func(t *engine.Tensor, transposed bool, rows, cols int) bool {
		if transposed {
			rows, cols = cols, rows
		}
		return t.Rows == rows && t.Cols == cols
	}
	if !hasShape(&p.A, p.TransA, rows, depth) || !hasShape(&p.B, p.TransB, depth, cols) ||
		p.Addend.Exists() && !hasShape(&p.Addend, false, rows, cols) || p.Bias.Exists() && !hasShape(&p.Bias, false, 1, cols) {
		panic(fmt.Sprintf("cpu: operand shapes do not match a GEMM with M=%d, N=%d, K=%d", rows, cols, depth))
	}
}

// countUsefulTasks divides a GEMM's work by the grain size. Reading B counts as one more row.
func countUsefulTasks(rows, cols, depth int) int {
	return ceilDiv((rows+1)*cols*max(depth, 1), gemmGrainSize)
}

// AddRowSum implements [engine.Backend].
func (b *Backend) AddRowSum(dst, x engine.Tensor) {
	checkShapes(makeShape(1, x.Cols), dst)
	g := gemm{c: viewMatrix(dst), addend: viewMatrix(dst), a: matrix{data: []float32{1}, rows: 1, cols: x.Rows}, b: viewOperand(x)}
	b.pool.runParallel(g.partitionTasks(b.kernels, len(b.pool.workers)), g.run)
}

// partitionTasks sets rowTasks and colTasks and returns their product. Tasks with the same rows
// each pack them if A has a large step, and tasks with the same columns each read them from B.
func (g *gemm) partitionTasks(k *kernelSet, threads int) int {
	rows, cols, depth := g.c.rows, g.c.cols, g.a.cols
	if rows == 0 || cols == 0 {
		return 0
	}
	usefulTasks := countUsefulTasks(rows, cols, depth)
	panelCount := ceilDiv(cols, k.tileCols)
	if g.a.hasLargeStep() {
		g.rowTasks = min(roundUp(ceilDiv(rows, packARows), threads), ceilDiv(rows, stripRows))
		g.colTasks = min(ceilDiv(min(usefulTasks, threads), g.rowTasks), panelCount)
	} else {
		_, g.colTasks = k.countBlocks(g.a, cols)
		if g.colTasks > 1 {
			g.colTasks = min(roundUp(g.colTasks, threads), panelCount)
		}
		g.rowTasks = min(ceilDiv(min(usefulTasks, 2*threads), g.colTasks), ceilDiv(rows, 2*tileRows))
	}
	return g.rowTasks * g.colTasks
}

func (g *gemm) run(w *worker, task int) {
	i, rows := splitRange(g.c.rows, tileRows, task/g.colTasks, g.rowTasks)
	j, cols := splitRange(g.c.cols, w.kernels.tileCols, task%g.colTasks, g.colTasks)
	c := g.c.submatrix(i, j, rows, cols)
	depth := g.a.cols
	addend := w.combineAddends(c, g.addend.submatrix(i, j, rows, cols), g.bias.submatrix(i, j, rows, cols))
	if depth == 0 {
		copyRows(c, addend)
	} else {
		w.runGEMM(c, addend, g.a.submatrix(i, 0, rows, depth), g.b.submatrix(0, j, depth, cols))
	}
}

// splitRange returns part i of n items that are split into near-equal parts at multiples of unit.
func splitRange(n, unit, i, parts int) (start, count int) {
	units := ceilDiv(n, unit)
	start = i * units / parts * unit
	return start, min((i+1)*units/parts*unit, n) - start
}

// combineAddends returns addend + bias, either of which may be absent. It may overwrite c.
func (w *worker) combineAddends(c, addend, bias matrix) matrix {
	switch {
	case addend.exists() && bias.exists():
		w.kernels.addMatrices(c, addend, bias)
		return c
	case addend.exists():
		return addend
	case bias.exists():
		return bias
	}
	return w.zerosLike(c)
}

func (w *worker) zerosLike(m matrix) matrix { return matrix{w.zeros.get(m.cols), m.rows, m.cols, 0, 1} }

func (k *kernelSet) addMatrices(dst, a, b matrix) {
	for i := range dst.rows {
		k.add(dst.row(i), a.row(i), b.row(i))
	}
}

func copyRows(dst, src matrix) {
	for i := range dst.rows {
		copy(dst.row(i), src.row(i))
	}
}
