package cpu

import "sketchlab/engine"

// A decodeGEMM is a MatMul in decode mode, partitioned by columns. In a small model its setup
// dominates its cost, so it is initialized in place and copies no struct.
type decodeGEMM struct {
	dots         dotProducts
	addend, bias []float32
	taskCount    int
	runTask      func(*worker, int) // the method value of run, allocated once
}

func (b *Backend) runDecodeGEMM(p *engine.MatMul) {
	g := &b.decodeGEMM
	d := &g.dots
	d.rows, d.cols, d.depth = p.A.Rows, p.B.Rows, p.A.Cols
	d.dtype = p.B.Type
	d.c, d.a, d.b = viewFloats(p.C), viewFloats(p.A), viewBytes(p.B)
	g.addend, g.bias = viewFloats(p.Addend), viewFloats(p.Bias)
	d.cStride, d.aStride, d.bStride = d.cols, d.depth, d.depth*d.dtype.Size()

	maxTasks := 8 * len(b.pool.workers) // more tasks than threads, for work stealing
	g.taskCount = min(countUsefulTasks(d.rows, d.cols, d.depth), maxTasks, ceilDiv(d.cols, dotBlockCols))
	if g.runTask == nil {
		g.runTask = g.run
	}
	if d.rows > 0 {
		b.pool.runParallel(g.taskCount, g.runTask)
	}
}

func (g *decodeGEMM) run(w *worker, task int) {
	d := &g.dots
	j, cols := splitRange(d.cols, dotBlockCols, task, g.taskCount)
	for offset := j; offset < d.rows*d.cols; offset += d.cols {
		switch row := d.c[offset:][:cols]; {
		case g.addend != nil && g.bias != nil:
			w.kernels.add(row, g.addend[offset:], g.bias[j:])
		case g.addend != nil:
			copy(row, g.addend[offset:])
		case g.bias != nil:
			copy(row, g.bias[j:])
		default:
			clear(row)
		}
	}
	w.accumulateDots(d, j, cols)
}
