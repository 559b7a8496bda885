package cpu

import "sketchlab/engine"

// ApplyRoPE implements [engine.Backend].
func (b *Backend) ApplyRoPE(y, x, cosSin engine.Tensor, headSize int, inverse bool) {
	checkShapes(makeShape(cosSin.Rows, roundUp(x.Cols, headSize)), x, y)
	r := ropeArgs{viewFloats(y), viewFloats(x), viewFloats(cosSin), x.Cols, cosSin.Cols / 2, headSize, 1}
	if inverse {
		r.sign = -1
	}
	runRangeKernel(b.pool, x.Rows, x.Cols, r)
}

type ropeArgs struct {
	y, x, cosSin         []float32
	cols, half, headSize int
	sign                 float32
}

func (r ropeArgs) run(w *worker, start, end int) {
	for i := start; i < end; i++ {
		y, x := r.y[i*r.cols:][:r.cols], r.x[i*r.cols:][:r.cols]
		cos, sin := r.cosSin[2*i*r.half:][:r.half], r.cosSin[(2*i+1)*r.half:][:r.half]
		if 2*r.half == r.headSize {
			w.kernels.applyRoPE(y, x, cos, sin, r.sign)
			continue
		}
		copy(y, x)
		for head := 0; head < len(y); head += r.headSize {
			part := y[head : head+2*r.half]
			w.kernels.applyRoPE(part, part, cos, sin, r.sign)
		}
	}
}

// applyRoPE rotates each head of one row.
func applyRoPE(y, x, cos, sin []float32, sign float32) {
	half := len(cos)
	for head := 0; head < len(x); head += 2 * half {
		for i := range half {
			a, b := x[head+i], x[head+half+i]
			y[head+i], y[head+half+i] = a*cos[i]-b*sin[i]*sign, b*cos[i]+a*sin[i]*sign
		}
	}
}
