package cpu

import (
	"math"

	"sketchlab/engine"
)

// maxNormPartials is the maximum number of partial sums of a weight's gradient. It is fixed so that
// the sum does not depend on the thread count.
const maxNormPartials = 32

// Normalize implements [engine.Backend].
func (b *Backend) Normalize(n engine.Norm, y, x, weight, bias engine.Tensor) {
	checkShapes(x, y)
	checkShapes(makeShape(1, x.Cols), weight, bias)
	runRangeKernel(b.pool, x.Rows, x.Cols, normArgs{n, viewFloats(y), viewFloats(x), viewFloats(weight), viewFloats(bias)})
}

type normArgs struct {
	engine.Norm
	y, x, weight, bias []float32
}

func (n normArgs) run(w *worker, start, end int) {
	cols := len(n.weight)
	weight, bias := w.addWeightOffset(n.Offset, n.weight), n.bias
	if bias == nil {
		bias = w.zeros.get(cols)
	}
	for offset := start * cols; offset < end*cols; offset += cols {
		w.kernels.normalize(n.y[offset:offset+cols], n.x[offset:offset+cols], weight, bias, n.Centered, 1/float32(cols), n.Epsilon)
	}
}

// NormalizeGrad implements [engine.Backend].
func (b *Backend) NormalizeGrad(n engine.Norm, dx, dweight, dy, x, weight engine.Tensor, add bool) {
	checkShapes(x, dx, dy)
	checkShapes(makeShape(1, x.Cols), weight, dweight)
	parts := min(x.Rows, ceilDiv(x.Len(), grainSize), maxNormPartials)
	sums := newDenseMatrix(b.partialSums.get(parts*x.Cols), parts, x.Cols)
	b.pool.runParallel(parts, func(w *worker, task int) {
		first, rows := splitRange(x.Rows, 1, task, parts)
		cols := x.Cols
		dx, dy, x := viewFloats(dx), viewFloats(dy), viewFloats(x)
		weight := w.addWeightOffset(n.Offset, viewFloats(weight))
		sum := sums.row(task)
		out, addend := w.discard.get(cols), w.zeros.get(cols)
		clear(sum)
		for offset := first * cols; offset < (first+rows)*cols; offset += cols {
			if dx != nil {
				out = dx[offset : offset+cols]
			}
			if add {
				addend = out
			}
			w.kernels.normalizeGrad(out, addend, sum, dy[offset:offset+cols], x[offset:offset+cols], weight, n.Centered, 1/float32(cols), n.Epsilon)
		}
	})
	if dweight.Exists() {
		for i := range parts {
			b.kernels.add(viewFloats(dweight), viewFloats(dweight), sums.row(i))
		}
	}
}

// addWeightOffset returns weight + offset.
func (w *worker) addWeightOffset(offset float32, weight []float32) []float32 {
	if offset == 0 {
		return weight
	}
	shifted := w.packedB.get(len(weight))
	w.kernels.scaleAndShift(shifted, weight, 1, offset)
	return shifted
}

// computeMoments returns x's mean, or 0 unless centered, and its reciprocal standard deviation.
// invCount is 1/len(x).
func computeMoments(x []float32, centered bool, invCount, epsilon float32) (mean, scale float32) {
	if centered {
		for _, v := range x {
			mean += v
		}
		mean *= invCount
	}
	var squares float32
	for _, v := range x {
		squares += (v - mean) * (v - mean)
	}
	return mean, float32(1 / math.Sqrt(float64(squares*invCount+epsilon)))
}

func normalize(y, x, weight, bias []float32, centered bool, invCount, epsilon float32) {
	mean, scale := computeMoments(x, centered, invCount, epsilon)
	for i, v := range x {
		y[i] = (v-mean)*scale*weight[i] + bias[i]
	}
}

// normalizeGrad sets dx to addend plus x's gradient, and adds to dweight. With u = (x − mean)·scale
// and du = dy·weight, that gradient is scale·(du − u·mean(du·u) − mean(du)), the last term only if
// centered.
func normalizeGrad(dx, addend, dweight, dy, x, weight []float32, centered bool, invCount, epsilon float32) {
	mean, scale := computeMoments(x, centered, invCount, epsilon)
	var projection, shift float32
	for i, v := range x {
		projection += dy[i] * weight[i] * (v - mean) * scale * invCount
		if centered {
			shift += dy[i] * weight[i] * invCount
		}
	}
	for i, v := range x {
		u := (v - mean) * scale
		dweight[i] += dy[i] * u
		dx[i] = addend[i] + scale*(dy[i]*weight[i]-u*projection-shift)
	}
}
