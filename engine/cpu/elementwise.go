package cpu

import "sketchlab/engine"

// Add implements [engine.Backend].
func (b *Backend) Add(dst, x, y engine.Tensor) {
	checkShapes(dst, x, y)
	b.pool.runRanges(dst.Len(), 1, func(w *worker, start, end int) {
		w.kernels.add(viewFloats(dst)[start:end], viewFloats(x)[start:end], viewFloats(y)[start:end])
	})
}

// Scale implements [engine.Backend].
func (b *Backend) Scale(dst, x engine.Tensor, factor float32) {
	checkShapes(dst, x)
	b.pool.runRanges(dst.Len(), 1, func(w *worker, start, end int) {
		w.kernels.scaleAndShift(viewFloats(dst)[start:end], viewFloats(x)[start:end], factor, 0)
	})
}

// SumSquares implements [engine.Backend].
func (b *Backend) SumSquares(x engine.Tensor) float64 {
	sums := b.partialSums.get(ceilDiv(x.Len(), grainSize))
	b.pool.runRanges(len(sums), grainSize, func(w *worker, start, end int) {
		for i := start; i < end; i++ {
			sums[i] = w.kernels.sumSquares(viewFloats(x)[i*grainSize : min((i+1)*grainSize, x.Len())])
		}
	})
	return sumInOrder(sums)
}

func sumInOrder(terms []float32) (sum float64) {
	for _, term := range terms {
		sum += float64(term)
	}
	return sum
}

func add(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

func scaleAndShift(dst, x []float32, factor, offset float32) {
	for i := range dst {
		dst[i] = x[i]*factor + offset
	}
}

func sumSquares(x []float32) float32 {
	var sum float64
	for _, v := range x {
		sum += float64(v * v)
	}
	return float32(sum)
}
