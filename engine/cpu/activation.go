package cpu

import (
	"math"
	"slices"

	"sketchlab/engine"
)

// Activations are computed in chunks of activationChunkSize elements, regardless of rows.
const activationChunkSize = 2048

var ones = slices.Repeat([]float32{1}, activationChunkSize)

// Activate implements [engine.Backend].
func (b *Backend) Activate(f engine.Activation, y, x, gated engine.Tensor) {
	checkShapes(x, y, gated)
	runRangeKernel(b.pool, ceilDiv(x.Len(), activationChunkSize), 2*activationChunkSize, activationArgs{f, viewFloats(y), viewFloats(x), viewFloats(gated)})
}

type activationArgs struct {
	f           engine.Activation
	y, x, gated []float32
}

func (a activationArgs) run(w *worker, start, end int) {
	k, c1, c3 := w.kernels.selectActivation(a.f)
	for i := start; i < end; i++ {
		k.forward(sliceChunk(a.y, i, nil), sliceChunk(a.x, i, nil), sliceChunk(a.gated, i, ones), c1, c3)
	}
}

// ActivateGrad implements [engine.Backend].
func (b *Backend) ActivateGrad(f engine.Activation, dx, dgated, dy, x, gated engine.Tensor) {
	checkShapes(x, dx, dgated, dy, gated)
	k, c1, c3 := b.kernels.selectActivation(f)
	b.pool.runRanges(ceilDiv(x.Len(), activationChunkSize), 2*activationChunkSize, func(w *worker, start, end int) {
		dx, dgated, dy, x, gated := viewFloats(dx), viewFloats(dgated), viewFloats(dy), viewFloats(x), viewFloats(gated)
		discard := w.discard.get(activationChunkSize)
		for i := start; i < end; i++ {
			k.grad(sliceChunk(dx, i, discard), sliceChunk(dgated, i, discard), sliceChunk(dy, i, nil), sliceChunk(x, i, nil), sliceChunk(gated, i, ones), c1, c3)
		}
	})
}

// sliceChunk returns chunk i of x, or fallback if x is nil.
func sliceChunk(x []float32, i int, fallback []float32) []float32 {
	if x == nil {
		return fallback
	}
	return x[i*activationChunkSize : min((i+1)*activationChunkSize, len(x))]
}

func (k *kernelSet) selectActivation(f engine.Activation) (_ activationKernels, c1, c3 float32) {
	const root8OverPi = 2 * math.Sqrt2 / math.SqrtPi
	switch f {
	case engine.SiLU:
		return k.sigmoid, 1, 0
	case engine.GELUTanh:
		return k.sigmoid, root8OverPi, root8OverPi * 0.044715
	case engine.QuickGELU:
		return k.sigmoid, 1.702, 0
	default:
		return k.normalCDF, 0, 0
	}
}

// A gateFunc returns Φ(x) and Φ′(x) for an activation x·Φ(x).
type gateFunc func(x, c1, c3 float64) (phi, derivative float64)

func sigmoid(x, c1, c3 float64) (phi, derivative float64) {
	phi = 1 / (1 + math.Exp(-x*(c1+c3*x*x)))
	return phi, phi * (1 - phi) * (c1 + 3*c3*x*x)
}

func normalCDF(x, _, _ float64) (phi, derivative float64) {
	return math.Erfc(-x/math.Sqrt2) / 2, math.Exp(-x*x/2) / (math.Sqrt2 * math.SqrtPi)
}

// newActivationKernels returns the kernels for y = x·Φ(x)·gated.
func newActivationKernels(f gateFunc) activationKernels {
	return activationKernels{
		forward: func(y, x, gated []float32, c1, c3 float32) {
			for i, v := range x {
				phi, _ := f(float64(v), float64(c1), float64(c3))
				y[i] = v * float32(phi) * gated[i]
			}
		},
		grad: func(dx, dgated, dy, x, gated []float32, c1, c3 float32) {
			for i, v := range x {
				phi, derivative := f(float64(v), float64(c1), float64(c3))
				dgated[i], dx[i] = dy[i]*v*float32(phi), dy[i]*gated[i]*float32(phi+float64(v)*derivative)
			}
		},
	}
}
