package cpu

import (
	"math"
	"slices"

	"sketchlab/engine"
	"sketchlab/engine/sampling"
)

// CrossEntropy implements [engine.Backend].
func (b *Backend) CrossEntropy(logits engine.Tensor, labels []int32, scale float32) (sum float64) {
	m := viewMatrix(logits)
	losses := b.partialSums.get(logits.Rows)
	b.pool.runRanges(m.rows, 2*m.cols, func(w *worker, start, end int) {
		for i := start; i < end; i++ {
			row := m.row(i)
			labelLogit := row[labels[i]]
			maximum, total := w.kernels.softmax(row, 1, scale)
			losses[i] = maximum - labelLogit + float32(math.Log(float64(total)))
			row[labels[i]] -= scale
		}
	})
	return sumInOrder(losses)
}

// ArgMax implements [engine.Backend].
func (b *Backend) ArgMax(columns []int32, maxima []float32, x engine.Tensor) {
	b.pool.runRanges(x.Rows, x.Cols, func(_ *worker, start, end int) {
		for i := start; i < end; i++ {
			columns[i], maxima[i] = sampling.ArgMax(viewMatrix(x).row(i))
		}
	})
}

// softmax sets x = gain · softmax(scale · x). It returns the maximum of x, and the softmax's
// denominator after that maximum is subtracted.
func softmax(x []float32, scale, gain float32) (maximum, sum float32) {
	maximum = slices.Max(x)
	var total float64
	for i, v := range x {
		e := math.Exp(float64((v - maximum) * scale))
		x[i] = float32(e)
		total += e
	}
	for i := range x {
		x[i] *= gain / float32(total)
	}
	return maximum, float32(total)
}

// applyMask adds a large negative number to each column j of x outside rows [first[j], last[j]], so
// that the softmax is zero there. x's first row has the index row.
func applyMask(x []float32, stride, rows, cols int, first, last []float32, row float32) {
	for i := range rows {
		for j := range cols {
			x[i*stride+j] += 1e30 * min(row+float32(i)-first[j], last[j]-row-float32(i), 0)
		}
	}
}

// softmaxColumns replaces each of x's columns by softmax(scale · column).
func softmaxColumns(x []float32, stride, rows, cols int, scale float32) {
	for j := range cols {
		maximum, total := x[j], 0.0
		for i := j; i < rows*stride; i += stride {
			maximum = max(maximum, x[i])
		}
		for i := j; i < rows*stride; i += stride {
			e := math.Exp(float64((x[i] - maximum) * scale))
			x[i] = float32(e)
			total += e
		}
		for i := j; i < rows*stride; i += stride {
			x[i] /= float32(total)
		}
	}
}

// softmaxColumnsGrad replaces d, the gradient for the result p of softmaxColumns, by the gradient
// for its argument.
func softmaxColumnsGrad(d, p []float32, stride, rows, cols int, scale float32) {
	for j := range cols {
		var mean float32
		for i := j; i < rows*stride; i += stride {
			mean += d[i] * p[i]
		}
		for i := j; i < rows*stride; i += stride {
			d[i] = (d[i] - mean) * p[i] * scale
		}
	}
}
